// Calls each kernel on the frame that emulate.py laid out for it, then prints
// the memory that they wrote, in hexadecimal. It needs no C library.
#include <stddef.h>

struct Call {
  void (*kernel)(void *);
  void *frame;
};

extern const struct Call calls[], callsEnd[];
extern const unsigned char results[], resultsEnd[];

void *memset(void *to, int value, size_t size) {
  for (size_t i = 0; i < size; i++)
    ((volatile char *)to)[i] = (char)value;
  return to;
}

#ifdef __aarch64__
static void systemCall(long number, long a, const void *b, long c) {
  __asm__ volatile("mov x8, %0; mov x0, %1; mov x1, %2; mov x2, %3; svc 0"
                   :
                   : "r"(number), "r"(a), "r"(b), "r"(c)
                   : "x0", "x1", "x2", "x8", "memory");
}

static void print(const char *text, long size) {
  systemCall(64, 1, text, size);
}

static void stop(void) { systemCall(93, 0, NULL, 0); }
#else
// Bochs prints what is written to one port, and obeys another.
static void send(short port, const char *text, long size) {
  __asm__ volatile("rep outsb" : "+S"(text), "+c"(size) : "d"(port) : "memory");
}

static void print(const char *text, long size) { send(0xE9, text, size); }

static void stop(void) { send((short)0x8900, "Shutdown", 8); }
#endif

__attribute__((section(".start"))) void start(void) {
  for (const struct Call *call = calls; call < callsEnd; call++)
    call->kernel(call->frame);
  for (const unsigned char *at = results; at < resultsEnd;) {
    char line[130];
    line[0] = '=';
    for (int i = 1; i < 129; i += 2, at++) {
      line[i] = "0123456789abcdef"[*at >> 4];
      line[i + 1] = "0123456789abcdef"[*at & 15];
    }
    line[129] = '\n';
    print(line, sizeof line);
  }
  stop();
}
