// Python with a sanitizer's runtime in it, so that it can load our libraries.
// NOLINTNEXTLINE(readability-identifier-naming)
int Py_BytesMain(int count, char **arguments);

// Python does not free its memory when it ends.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
int __lsan_is_turned_off(void) { return 1; }

int main(int count, char **arguments) { return Py_BytesMain(count, arguments); }
