/* What the cases share. A case is a function that returns if all is well. */
#pragma once

#include <pthread.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) { add_case(#name, name); }           \
    static void name(void)

#define EQUAL(got, want) equal((intptr_t)(got), (intptr_t)(want), #got, __FILE__, __LINE__)
#define OK(call) EQUAL(call, 0)
#define TRUE(condition) EQUAL(!!(condition), true)

void add_case(const char *name, void (*run)(void));
void equal(intptr_t got, intptr_t want, const char *what, const char *file, int line);

enum { LARGE = 3 << 20, REGISTRATION = FI_MR_ALLOCATED | FI_MR_PROV_KEY };

/* How a side differs from the usual: messages of every kind, tagged entries, and FI_THREAD_SAFE. */
struct options {
    uint64_t caps, queue_flags;
    int mr_mode;
    enum fi_cq_format format;
    enum fi_av_type av_type;
    enum fi_threading threading;
};

/* An enabled endpoint in a domain of its own, and everything that it is bound to. */
struct side {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_cntr *sends, *receives, *writes, *reads;
    struct fid_ep *ep;
    char name[FI_NAME_MAX];
    size_t name_length;
    /* The other side of a pair, and its name here. */
    struct side *other;
    fi_addr_t peer;
};

extern struct side a, b;

int get_info(const struct fi_info *hints, struct fi_info **info);
void open_side(struct side *side, struct options options);
void close_side(struct side *side);
fi_addr_t insert(struct side *side, const void *name);

/* Opens `a` and `b`, each with the other as its peer. */
#define open_pair(...) open_pair_with((struct options){__VA_ARGS__})
void open_pair_with(struct options options);

/* Makes progress without taking an entry. */
void progress(struct side *side);
/* These make progress on both sides until this one has an entry, which must be of that kind. */
struct fi_cq_tagged_entry success(struct side *side);
struct fi_cq_err_entry failure(struct side *side);
/* Makes progress on both sides for a while, after which this one must have no entry. */
void silence(struct side *side);

/* A buffer whose bytes follow from the seed. */
char *pattern(size_t length, int seed);

/* fi_tsendmsg to the side's peer, and fi_trecvmsg from anyone. */
ssize_t send_with(struct side *side, void *buffer, size_t length, uint64_t tag, void *context, uint64_t flags);
ssize_t receive_with(struct side *side, void *buffer, size_t length, uint64_t tag, void *context, uint64_t flags);
