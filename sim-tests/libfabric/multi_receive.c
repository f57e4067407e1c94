/* FI_MULTI_RECV. */
#include "harness.h"

static char buffer[256];

static void post(size_t minimum)
{
    struct iovec piece = {buffer, sizeof buffer};
    OK(fi_setopt(&b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &minimum, sizeof minimum));
    OK(fi_recvmsg(b.ep, &(struct fi_msg){&piece, NULL, 1, FI_ADDR_UNSPEC, buffer, 0}, FI_MULTI_RECV));
}

static void released(void)
{
    struct fi_cq_tagged_entry entry = success(&b);
    EQUAL(entry.op_context, buffer);
    EQUAL(entry.flags, FI_MULTI_RECV);
}

CASE(messages_fill_a_buffer_until_less_than_the_minimum_is_left)
{
    open_pair();
    for (int at = 0; at < 4; at++)
        OK(fi_inject(a.ep, pattern(64, at), 64, a.peer));
    post(100);
    for (int at = 0; at < 3; at++) {
        struct fi_cq_tagged_entry entry = success(&b);
        EQUAL(entry.flags, FI_MSG | FI_RECV);
        EQUAL(entry.buf, buffer + 64 * at);
        EQUAL(entry.len, 64);
        OK(memcmp(entry.buf, pattern(64, at), 64));
    }
    released();
    EQUAL(fi_cntr_read(b.receives), 3);

    post(100);
    EQUAL(success(&b).buf, buffer);
    OK(memcmp(buffer, pattern(64, 3), 64));

    size_t minimum, length = sizeof minimum;
    OK(fi_getopt(&b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &minimum, &length));
    EQUAL(minimum, 100);
}

CASE(a_release_is_reported_even_when_completions_are_selective)
{
    open_pair(.queue_flags = FI_SELECTIVE_COMPLETION);
    post(100);
    OK(fi_inject(a.ep, pattern(200, 0), 200, a.peer));
    released();
}

CASE(a_cancelled_buffer_is_handed_back)
{
    open_pair();
    post(100);
    OK(fi_cancel(&b.ep->fid, buffer));
    struct fi_cq_err_entry error = failure(&b);
    EQUAL(error.err, FI_ECANCELED);
    EQUAL(error.flags, FI_MSG | FI_RECV | FI_MULTI_RECV);
}

CASE(multi_receive_by_default_spares_tagged_receives)
{
    open_pair();
    char byte = 0;
    OK(fi_control(&b.ep->fid, FI_SETOPSFLAG, &(uint64_t){FI_RECV | FI_MULTI_RECV}));
    OK(fi_recv(b.ep, buffer, sizeof buffer, NULL, FI_ADDR_UNSPEC, buffer));
    OK(fi_trecv(b.ep, &byte, 1, NULL, FI_ADDR_UNSPEC, 0, 0, &byte));
    OK(fi_tinject(a.ep, "x", 1, a.peer, 0));
    EQUAL(success(&b).op_context, &byte);
    OK(fi_inject(a.ep, pattern(200, 0), 200, a.peer));
    EQUAL(success(&b).buf, buffer);
    released();
    silence(&b);
}
