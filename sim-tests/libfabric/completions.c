/* Completion queues, counters and threads. */
#include "harness.h"

enum { TAG = 5, FOREVER = -1 };

static void wait_for_receives(uint64_t count)
{
    while (fi_cntr_read(b.receives) + fi_cntr_readerr(b.receives) < count)
        progress(&a);
}

CASE(each_format_writes_entries_of_its_own_size)
{
    size_t sizes[] = {
        [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
        [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
        [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
    };
    for (int format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED; format++) {
        open_pair(.format = format);
        char in[2], entries[256];
        for (int at = 0; at < 2; at++) {
            OK(receive_with(&b, in + at, 1, TAG, in + at, 0));
            OK(fi_tinjectdata(a.ep, "x", 1, 9, a.peer, TAG));
        }
        wait_for_receives(2);
        memset(entries, 0x55, sizeof entries);
        EQUAL(fi_cq_read(b.cq, entries, 4), 2);
        for (int at = 0; at < 2; at++) {
            struct fi_cq_tagged_entry want = {in + at, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, 1, NULL, 9, TAG};
            OK(memcmp(entries + at * sizes[format], &want, sizes[format]));
        }
        EQUAL(entries[2 * sizes[format]], 0x55);
        close_side(&a);
        close_side(&b);
    }
}

CASE(an_error_keeps_its_place_in_the_queue)
{
    open_pair();
    char in[3];
    struct fi_cq_tagged_entry entries[3];
    struct fi_cq_err_entry error = {0};
    for (int at = 0; at < 3; at++) {
        OK(receive_with(&b, in + at, 1, TAG, in + at, 0));
        OK(fi_tinject(a.ep, "xy", at == 1 ? 2 : 1, a.peer, TAG));
    }
    wait_for_receives(3);
    EQUAL(fi_cq_readerr(b.cq, &error, 0), -FI_EAGAIN);
    EQUAL(fi_cq_read(b.cq, entries, 3), 1);
    EQUAL(failure(&b).op_context, in + 1);
    EQUAL(success(&b).op_context, in + 2);
}

CASE(selective_completion_reports_only_errors_and_what_was_asked_for)
{
    open_pair(.queue_flags = FI_SELECTIVE_COMPLETION);
    char in[3];
    OK(receive_with(&b, in, 1, TAG, in, 0));
    OK(receive_with(&b, in + 1, 1, TAG, in + 1, FI_COMPLETION));
    OK(receive_with(&b, in + 2, 1, TAG, in + 2, 0));
    OK(fi_tsend(a.ep, "x", 1, NULL, a.peer, TAG, NULL));
    uint64_t flags = FI_SEND | FI_COMPLETION;
    OK(fi_control(&a.ep->fid, FI_SETOPSFLAG, &flags));
    OK(fi_tsend(a.ep, "y", 1, NULL, a.peer, TAG, &a));
    OK(send_with(&a, "zz", 2, TAG, NULL, 0));

    EQUAL(success(&b).op_context, in + 1);
    EQUAL(failure(&b).op_context, in + 2);
    EQUAL(success(&a).op_context, &a);
    silence(&a);
    EQUAL(fi_cntr_read(a.sends), 3);
    flags = FI_SEND;
    OK(fi_control(&a.ep->fid, FI_GETOPSFLAG, &flags));
    EQUAL(flags, FI_COMPLETION);
}

CASE(a_source_is_named_while_it_is_in_the_address_vector)
{
    open_pair();
    struct fi_cq_tagged_entry entry;
    fi_addr_t source;
    for (int turn = 1; turn <= 2; turn++) {
        OK(receive_with(&b, NULL, 0, TAG, NULL, 0));
        OK(fi_tinject(a.ep, NULL, 0, a.peer, TAG));
        wait_for_receives(turn);
        EQUAL(fi_cq_readfrom(b.cq, &entry, 1, &source), 1);
        EQUAL(source, turn == 1 ? b.peer : FI_ADDR_NOTAVAIL);
        fi_av_remove(b.av, &b.peer, 1, 0);
    }
}

static void *send_later(void *unused)
{
    usleep(20000);
    OK(send_with(&a, NULL, 0, TAG, NULL, FI_MATCH_COMPLETE));
    struct fi_cq_tagged_entry entry;
    EQUAL(fi_cq_sread(a.cq, &entry, 1, NULL, FOREVER), 1);
    return unused;
}

static void *signal_later(void *unused)
{
    usleep(20000);
    OK(fi_cq_signal(b.cq));
    return unused;
}

static void *add_error_later(void *unused)
{
    for (;;) {
        usleep(20000);
        OK(fi_cntr_adderr(b.receives, 1));
    }
    return unused;
}

CASE(a_blocking_read_ends_with_an_entry_a_signal_or_its_time)
{
    open_pair();
    pthread_t thread;
    struct fi_cq_tagged_entry entry;
    OK(receive_with(&b, NULL, 0, TAG, &b, 0));
    EQUAL(fi_cq_sread(b.cq, &entry, 1, NULL, 5), -FI_EAGAIN);
    OK(pthread_create(&thread, NULL, send_later, NULL));
    EQUAL(fi_cq_sread(b.cq, &entry, 1, NULL, FOREVER), 1);
    EQUAL(entry.op_context, &b);
    while (pthread_tryjoin_np(thread, NULL) != 0)
        progress(&b);
    OK(pthread_create(&thread, NULL, signal_later, NULL));
    EQUAL(fi_cq_sread(b.cq, &entry, 1, NULL, FOREVER), -FI_EAGAIN);
    OK(pthread_join(thread, NULL));
}

CASE(a_counter_wait_ends_at_its_threshold_an_error_or_its_time)
{
    open_pair();
    pthread_t thread;
    OK(fi_cntr_set(b.receives, 10));
    OK(fi_cntr_add(b.receives, 2));
    OK(fi_cntr_seterr(b.receives, 4));
    EQUAL(fi_cntr_read(b.receives), 12);
    EQUAL(fi_cntr_readerr(b.receives), 4);
    EQUAL(fi_cntr_wait(b.receives, 13, 5), -FI_ETIMEDOUT);
    OK(receive_with(&b, NULL, 0, TAG, NULL, 0));
    OK(pthread_create(&thread, NULL, send_later, NULL));
    OK(fi_cntr_wait(b.receives, 13, FOREVER));
    OK(pthread_create(&thread, NULL, add_error_later, NULL));
    EQUAL(fi_cntr_wait(b.receives, 14, FOREVER), -FI_EAVAIL);
    _exit(0);
}

enum { THREADS = 4, ROUNDS = 20000 };

/* Any thread may take another's entry, so the taker tells the owner through the context. */
static void *exchange(void *tag)
{
    for (int round = 0; round < ROUNDS; round++) {
        _Atomic bool done = false;
        int in = -1;
        OK(receive_with(&b, &in, sizeof in, (uintptr_t)tag, &done, 0));
        while (fi_tinject(a.ep, &round, sizeof round, a.peer, (uintptr_t)tag) == -FI_EAGAIN)
            progress(&a);
        for (struct fi_cq_tagged_entry entry; !done; progress(&a))
            if (fi_cq_read(b.cq, &entry, 1) == 1)
                *(_Atomic bool *)entry.op_context = true;
        EQUAL(in, round);
    }
    return NULL;
}

CASE(threads_share_a_thread_safe_endpoint)
{
    open_pair(.threading = FI_THREAD_SAFE);
    pthread_t threads[THREADS];
    for (intptr_t at = 0; at < THREADS; at++)
        OK(pthread_create(&threads[at], NULL, exchange, (void *)at));
    for (int at = 0; at < THREADS; at++)
        OK(pthread_join(threads[at], NULL));
    EQUAL(fi_cntr_read(a.sends), THREADS * ROUNDS);
    EQUAL(fi_cntr_read(b.receives), THREADS * ROUNDS);
}
