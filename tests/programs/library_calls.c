/* Spends its time in the C library's string, memory, sorting, formatting and locking functions, until it is
 * killed. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT 24

static int compare(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static char *make_text(unsigned long number)
{
    size_t size = 64 + number % 700;
    char *text = calloc(1, size);
    int length = snprintf(text, size, "%lx:%s:%.3f", number, "key", (double)(number % 1000) / 7);
    memset(text + length, 'a' + (int)(number % 26), (size - length) / 2);
    return text;
}

int main(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char copy[1024];
    for (unsigned long number = 1;;) {
        char *texts[COUNT];
        for (int i = 0; i < COUNT; i++)
            texts[i] = make_text(number = number * 6364136223846793005 + 1442695040888963407);
        qsort(texts, COUNT, sizeof(*texts), compare);
        for (int i = 0; i < COUNT; i++) {
            pthread_mutex_lock(&lock);
            size_t length = strlen(texts[i]);
            number += memcmp(copy, texts[i], length) > 0;
            memmove(copy, texts[i], length + 1);
            number += strtoul(copy, NULL, 16) + (strrchr(copy, ':') - strchr(copy, ':'));
            number += !strstr(copy, "key:1") + !memchr(copy, 'q', length);
            __atomic_fetch_add(&copy[0], 1, __ATOMIC_SEQ_CST);
            pthread_mutex_unlock(&lock);
            free(texts[i]);
        }
    }
}
