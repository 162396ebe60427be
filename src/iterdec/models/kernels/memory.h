/* Room to work, for a function that has `void *chain = NULL` and `int failed = 0`. */

#pragma once

#include <stdint.h>
#include <stdlib.h>

/* Zeroed and aligned. They last until `release`, which takes the newest of their chain. */
static __attribute__((noinline)) void *reserve(void **chain, int *failed, int64_t bytes) {
    void **block = calloc(bytes + 128, 1);
    if (!block) return *failed = 1, NULL;
    *block = *chain, *chain = block;
    return (void *)(((uintptr_t)block + 127) / 64 * 64);
}

static void release(void *chain) {
    for (void *next; chain; chain = next) next = *(void **)chain, free(chain);
}

#define RESERVE(type, count) ((type *)reserve(&chain, &failed, (count) * sizeof(type)))
