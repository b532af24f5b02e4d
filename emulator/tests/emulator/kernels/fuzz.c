// Usage: fuzz SEED ROUNDS < PTX. Damages the PTX in seeded ways and loads each result. The driver must
// take it or refuse it, in good time and with no internal error. Prints how often it did each.
#include <assert.h>
#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int cuInit(unsigned), cuCtxCreate_v2(void **, unsigned, int), cuModuleLoadData(void **, const void *),
    cuModuleUnload(void *);

enum { CAPACITY = 1 << 21, SECONDS_EACH = 20 };
static char original[CAPACITY / 4], text[CAPACITY];
static size_t length;

static const char *const WORDS[] = {
    "0", "1", "-1", "3", "32", "65535", "2147483647", "4294967295", "4294967296", "1099511627775",
    "9223372036854775808", "18446744073709551615", "0fFFFFFFFF", "1e999", "0x", "{", "}", "{}", "[", "[]", "()", ",",
    ";", ":", "@", "!", "|", "<", "<0>", "<4294967295>", "+", "\"", "/*", "_", "%", "\xff", "\xc3\xa9", ".", ".v2",
    ".v4", ".v8", ".b8", ".b128", ".pred", ".f16x2", ".f64", ".s64", ".x4", ".reg", ".param", ".shared", ".local",
    ".const", ".global", ".extern", ".func", ".entry", ".align 0", ".align 3", ".align 32768", "= {1, 2}",
    "[1048576]", "[0]", "ret;", "bra", "call", "%tid.x", "%laneid", "WARP_SZ"};

static size_t below(size_t limit) { return limit ? (size_t)random() % limit : 0; }

static void splice(size_t at, size_t removed, const char *inserted, size_t count) {
  if (length + count >= CAPACITY) return;
  memmove(text + at + count, text + at + removed, length - at - removed + 1);
  memcpy(text + at, inserted, count);
  length += count - removed;
}

static int in_word(char letter) { return isalnum((unsigned char)letter) || letter == '%' || letter == '_' || letter == '$'; }
static int in_operand(char letter) { return !strchr(",;\t\n", letter); }
static int in_line(char letter) { return letter && letter != '\n'; }

// A random run of such letters, with the dot before it if it has one.
static size_t pick(const char *from, size_t size, int (*belongs)(char), size_t *count) {
  size_t start = below(size), end = start;
  while (start > 0 && belongs(from[start - 1])) start--;
  while (belongs(from[end])) end++;
  if (start > 0 && from[start - 1] == '.') start--;
  *count = end - start;
  return start;
}

static void damage(void) {
  int (*belongs)(char) = (int (*[])(char)){in_word, in_word, in_operand, in_line}[below(4)];
  size_t removed, count, at = pick(text, length, belongs, &removed);
  const char *other = original + pick(original, strlen(original), belongs, &count);
  const char *word = WORDS[below(sizeof WORDS / sizeof *WORDS)];
  char letter = 1 + below(255);
  switch (below(16)) {
  case 0: return splice(at, length - at, "", 0);
  case 1: return splice(at, removed > 0, &letter, 1);
  case 2:
    for (size_t times = below(5000); times > 0; times--) splice(at, 0, word, strlen(word));
    return;
  case 3: case 4: return splice(at, removed, "", 0);
  case 5: case 6: return splice(at, 0, other, count);
  case 7: case 8: return splice(at + removed, 0, word, strlen(word));
  case 9: case 10: case 11: return splice(at, removed, word, strlen(word));
  default: return splice(at, removed, other, count);
  }
}

static void give_up(int signal) {
  _exit(write(STDOUT_FILENO, text, length) < 0 ? 2 : 128 + signal);
}

int main(int count, char **arguments) {
  void *context, *module;
  long taken = 0, refused = 0;
  assert(count == 3 && fread(original, 1, sizeof original - 1, stdin) > 0 && feof(stdin));
  assert(cuInit(0) == 0 && cuCtxCreate_v2(&context, 0, 0) == 0 && cuModuleLoadData(&module, original) == 0);
  signal(SIGALRM, give_up);
  signal(SIGABRT, give_up);
  srandom(atoi(arguments[1]));
  for (long round = atol(arguments[2]); round > 0; round--) {
    length = strlen(strcpy(text, original));
    do damage(); while (below(3) == 0);
    alarm(SECONDS_EACH);
    int code = cuModuleLoadData(&module, text);
    assert(code == 200 || code == 218 || code == 222 || (code == 0 && cuModuleUnload(module) == 0));
    ++*(code ? &refused : &taken);
  }
  printf("%ld %ld", taken, refused);
}
