/* Stands in for the C library while a watch library is linked, as the NDK's own stubs do. It is never shipped. */
unsigned long getauxval(unsigned long type) { return type; }
