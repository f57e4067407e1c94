#include "harness.h"

enum { MAX_CASES = 128, TIME_LIMIT_SECONDS = 60 };

static struct {
    const char *name;
    void (*run)(void);
} cases[MAX_CASES];
static int case_count;

struct side a, b;

void add_case(const char *name, void (*run)(void))
{
    TRUE(case_count < MAX_CASES);
    cases[case_count].name = name;
    cases[case_count++].run = run;
}

void equal(intptr_t got, intptr_t want, const char *what, const char *file, int line)
{
    if (got != want) {
        fprintf(stderr, "%s:%d: %s is %zd (%#zx), not %zd (%#zx)\n", file, line, what, got, got, want, want);
        _exit(1);
    }
}

int get_info(const struct fi_info *hints, struct fi_info **info)
{
    return fi_getinfo(fi_version(), NULL, NULL, 0, hints, info);
}

void open_side(struct side *side, struct options options)
{
    struct fi_info *hints = fi_allocinfo();
    hints->caps = options.caps;
    hints->domain_attr->mr_mode = options.mr_mode;
    hints->domain_attr->threading = options.threading;
    OK(get_info(hints, &side->info));
    fi_freeinfo(hints);

    struct fi_av_attr av = {.type = options.av_type};
    struct fi_cq_attr cq = {.format = options.format ?: FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC};
    struct fi_cntr_attr counter = {.wait_obj = FI_WAIT_UNSPEC};
    OK(fi_fabric(side->info->fabric_attr, &side->fabric, NULL));
    OK(fi_domain(side->fabric, side->info, &side->domain, NULL));
    OK(fi_av_open(side->domain, &av, &side->av, NULL));
    OK(fi_cq_open(side->domain, &cq, &side->cq, NULL));
    OK(fi_cntr_open(side->domain, &counter, &side->sends, NULL));
    OK(fi_cntr_open(side->domain, &counter, &side->receives, NULL));
    OK(fi_cntr_open(side->domain, &counter, &side->writes, NULL));
    OK(fi_cntr_open(side->domain, &counter, &side->reads, NULL));
    OK(fi_endpoint(side->domain, side->info, &side->ep, NULL));
    OK(fi_ep_bind(side->ep, &side->av->fid, 0));
    OK(fi_ep_bind(side->ep, &side->cq->fid, FI_SEND | FI_RECV | options.queue_flags));
    OK(fi_ep_bind(side->ep, &side->sends->fid, FI_SEND));
    OK(fi_ep_bind(side->ep, &side->receives->fid, FI_RECV | (side->info->caps & (FI_REMOTE_READ | FI_REMOTE_WRITE))));
    OK(fi_ep_bind(side->ep, &side->writes->fid, FI_WRITE));
    OK(fi_ep_bind(side->ep, &side->reads->fid, FI_READ));
    OK(fi_enable(side->ep));
    side->name_length = sizeof side->name;
    OK(fi_getname(&side->ep->fid, side->name, &side->name_length));
}

void close_side(struct side *side)
{
    OK(fi_close(&side->ep->fid));
    OK(fi_close(&side->sends->fid));
    OK(fi_close(&side->receives->fid));
    OK(fi_close(&side->writes->fid));
    OK(fi_close(&side->reads->fid));
    OK(fi_close(&side->cq->fid));
    OK(fi_close(&side->av->fid));
    OK(fi_close(&side->domain->fid));
    OK(fi_close(&side->fabric->fid));
    fi_freeinfo(side->info);
    if (side->other)
        side->other->other = NULL;
    *side = (struct side){0};
}

fi_addr_t insert(struct side *side, const void *name)
{
    fi_addr_t address;
    EQUAL(fi_av_insert(side->av, name, 1, &address, 0, NULL), 1);
    return address;
}

void open_pair_with(struct options options)
{
    open_side(&a, options);
    open_side(&b, options);
    a.other = &b;
    b.other = &a;
    a.peer = insert(&a, b.name);
    b.peer = insert(&b, a.name);
}

void progress(struct side *side)
{
    if (side)
        fi_cq_read(side->cq, NULL, 0);
}

static ssize_t next(struct side *side, struct fi_cq_tagged_entry *entry)
{
    ssize_t result;
    while ((result = fi_cq_read(side->cq, entry, 1)) == -FI_EAGAIN)
        progress(side->other);
    return result;
}

struct fi_cq_tagged_entry success(struct side *side)
{
    struct fi_cq_tagged_entry entry = {0};
    EQUAL(next(side, &entry), 1);
    return entry;
}

struct fi_cq_err_entry failure(struct side *side)
{
    /* libfabric 2 fills a longer entry than these headers declare. */
    struct fi_cq_err_entry entry[2] = {0};
    struct fi_cq_tagged_entry unused;
    EQUAL(next(side, &unused), -FI_EAVAIL);
    EQUAL(fi_cq_readerr(side->cq, entry, 0), 1);
    return entry[0];
}

void silence(struct side *side)
{
    struct fi_cq_tagged_entry entry;
    for (int turn = 0; turn < 20; turn++) {
        progress(side->other);
        EQUAL(fi_cq_sread(side->cq, &entry, 1, NULL, 1), -FI_EAGAIN);
    }
}

char *pattern(size_t length, int seed)
{
    char *bytes = malloc(length + 1);
    for (size_t at = 0; at < length; at++)
        bytes[at] = (char)(at % 251 + seed);
    return bytes;
}

ssize_t send_with(struct side *side, void *buffer, size_t length, uint64_t tag, void *context, uint64_t flags)
{
    struct iovec piece = {buffer, length};
    struct fi_msg_tagged message = {&piece, NULL, 1, side->peer, tag, 0, context, 0};
    return fi_tsendmsg(side->ep, &message, flags);
}

ssize_t receive_with(struct side *side, void *buffer, size_t length, uint64_t tag, void *context, uint64_t flags)
{
    struct iovec piece = {buffer, length};
    struct fi_msg_tagged message = {&piece, NULL, 1, FI_ADDR_UNSPEC, tag, 0, context, 0};
    return fi_trecvmsg(side->ep, &message, flags);
}

int main(int argc, char **argv)
{
    EQUAL(argc, 2);
    alarm(TIME_LIMIT_SECONDS);
    if (strcmp(argv[1], "--version") == 0) {
        printf("%u\n", FI_MAJOR(fi_version()));
        return 0;
    }
    bool list = strcmp(argv[1], "--list") == 0;
    for (int at = 0; at < case_count; at++) {
        if (list) {
            puts(cases[at].name);
        } else if (strcmp(argv[1], cases[at].name) == 0) {
            cases[at].run();
            return 0;
        }
    }
    return !list;
}
