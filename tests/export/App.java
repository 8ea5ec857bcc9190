import java.io.*;
import java.util.*;
import org.himae.*;

/** Reads lines of "timestamp,count,status" and prints what replay.c would. It restarts after every packet. */
class App {
    static long origin;

    public static void main(String[] paths) throws Exception {
        Locale.setDefault(Locale.ROOT);
        Himae himae = new Himae(new FileInputStream(paths[0]));
        List<String[]> rows =
                new BufferedReader(new InputStreamReader(System.in)).lines().map(line -> line.split(",")).toList();
        origin = timestamps(rows)[0];
        int status = himae.screen(column(rows.subList(0, 250), 1), Himae.SYSTOLE_DOWN);
        System.out.printf("screen,%d,%.5f%n", status, himae.score(Himae.OUTPUT_AF));

        Monitor monitor = new Monitor(himae, 25, Himae.SYSTOLE_DOWN, true);
        for (int start = 0; start < rows.size(); start += 700) {
            List<String[]> packet = rows.subList(start, Math.min(start + 700, rows.size()));
            print(monitor.push(column(packet, 1), timestamps(packet), column(packet, 2)));
            byte[] saved = monitor.save(), damaged = saved.clone();
            damaged[start] ^= 1;
            monitor = new Monitor(himae, 25, Himae.SYSTOLE_DOWN, true);
            require(!monitor.restore(damaged), "a damaged state is refused");
            require(!new Monitor(himae, 100, Himae.SYSTOLE_DOWN, true).restore(saved), "so is another rate's");
            require(monitor.restore(saved), "a saved state is taken");
        }
        print(monitor.finish());
        try {
            new Himae(new ByteArrayInputStream(new byte[4096]));
            require(false, "another file is refused as the model");
        } catch (IOException expected) {
        }
    }

    static void print(List<Monitor.Event> events) {
        for (Monitor.Event event : events) {
            double time = seconds(event.timestampMs);
            if (event instanceof Monitor.Window window) {
                System.out.printf("window,%f,%d,%d,%f,%f,%.5f,%.5f%n", time, window.status, window.afEpisode ? 1 : 0,
                        window.heartRate, window.heartRateSd, window.score(Himae.OUTPUT_PVC), window.score(Himae.OUTPUT_AF));
            }
            if (event instanceof Monitor.Beat beat) System.out.printf("beat,%f,%f%n", time, beat.intervalMs);
            if (event instanceof Monitor.EpisodeStarted) System.out.printf("episode_started,%f%n", time);
            if (event instanceof Monitor.EpisodeEnded episode) {
                System.out.printf("episode_ended,%f,%f%n", seconds(episode.startMs), time);
            }
        }
    }

    static double seconds(long timestampMs) {
        return (timestampMs - origin) / 1000.0;
    }

    static long[] timestamps(List<String[]> rows) {
        return rows.stream().mapToLong(row -> Long.parseLong(row[0])).toArray();
    }

    static int[] column(List<String[]> rows, int index) {
        return rows.stream().mapToInt(row -> Integer.parseInt(row[index])).toArray();
    }

    static void require(boolean holds, String claim) {
        if (!holds) throw new AssertionError(claim);
    }
}
