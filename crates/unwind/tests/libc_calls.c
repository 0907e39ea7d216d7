/* Goes through many parts of the C library, again and again. */
#define _GNU_SOURCE
#include <fnmatch.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

static int compare(const void *a, const void *b) { return strcmp(*(char **)a, *(char **)b); }

static void work(void) {
  char text[200], *words[] = {"pear", "apple", "fig", "plum", "date"};
  int number;
  regex_t pattern;
  struct tm date;
  struct timespec past = {1, 0};

  snprintf(text, sizeof text, "%5d %s %g", 42, words[0], pow(2.5, sin(1.5)));
  sscanf(text, "%d", &number);
  strtod("3.14159e10", NULL);
  qsort(words, 5, sizeof *words, compare);
  free(realloc(calloc(100, 8), 300000));
  strftime(text, sizeof text, "%F %T", gmtime_r(&past.tv_sec, &date));
  fnmatch("*-0[1-3] *", strstr(text, "70"), 0);
  regcomp(&pattern, "a(b|c)+", REG_EXTENDED);
  regexec(&pattern, "xabc", 0, NULL, 0);
  regfree(&pattern);
  pthread_mutex_lock(&lock);
  pthread_cond_timedwait(&never, &lock, &past);
  pthread_mutex_unlock(&lock);
  poll(NULL, 0, 0);
  FILE *file = fopen("/dev/null", "r+");
  fprintf(file, "%s\n", text);
  fgets(text, sizeof text, file);
  fclose(file);
}

int main(void) {
  puts("ready");
  fflush(stdout);
  getchar();
  for (;;) work();
}
