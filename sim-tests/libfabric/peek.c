/* Peek, claim and discard. */
#include "harness.h"

enum { TAG = 5 };

static struct fi_context context;

/* Peeks until the message has arrived. */
static struct fi_cq_tagged_entry find(uint64_t flags)
{
    struct fi_cq_tagged_entry entry;
    for (;;) {
        progress(&a);
        OK(receive_with(&b, NULL, 0, TAG, &context, FI_PEEK | flags));
        if (fi_cq_read(b.cq, &entry, 1) == 1)
            return entry;
        EQUAL(failure(&b).err, FI_ENOMSG);
    }
}

static void find_nothing(void)
{
    OK(receive_with(&b, NULL, 0, TAG, &context, FI_PEEK));
    struct fi_cq_err_entry error = failure(&b);
    EQUAL(error.err, FI_ENOMSG);
    EQUAL(error.op_context, &context);
}

CASE(a_peek_describes_a_message_and_leaves_it)
{
    open_pair();
    find_nothing();
    OK(fi_tinjectdata(a.ep, "abc", 4, 9, a.peer, TAG));
    struct fi_cq_tagged_entry entry = find(0);
    EQUAL(entry.op_context, &context);
    EQUAL(entry.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
    EQUAL(entry.len, 4);
    EQUAL(entry.data, 9);
    EQUAL(entry.tag, TAG);

    char in[4];
    OK(receive_with(&b, in, sizeof in, TAG, NULL, 0));
    success(&b);
    OK(strcmp(in, "abc"));
    EQUAL(fi_cntr_read(b.receives), 1);
    EQUAL(fi_cntr_readerr(b.receives), 0);
}

CASE(a_claimed_message_goes_only_to_its_claimant)
{
    open_pair();
    char *out = pattern(LARGE, 7), *in = malloc(LARGE);
    OK(send_with(&a, out, LARGE, TAG, NULL, 0));
    EQUAL(find(FI_CLAIM).len, LARGE);
    find_nothing();
    OK(receive_with(&b, in, LARGE, TAG, &context, FI_CLAIM));
    EQUAL(success(&b).op_context, &context);
    OK(memcmp(in, out, LARGE));
    EQUAL(receive_with(&b, in, LARGE, TAG, &context, FI_CLAIM), -FI_EINVAL);
}

CASE(a_discarded_message_is_gone_and_frees_its_sender)
{
    open_pair();
    char *out = pattern(LARGE, 7);
    OK(send_with(&a, out, LARGE, TAG, NULL, 0));
    EQUAL(find(FI_DISCARD).len, LARGE);
    success(&a);
    find_nothing();

    OK(send_with(&a, out, LARGE, TAG, NULL, 0));
    find(FI_CLAIM);
    OK(receive_with(&b, NULL, 0, TAG, &context, FI_CLAIM | FI_DISCARD));
    struct fi_cq_tagged_entry entry = success(&b);
    EQUAL(entry.op_context, &context);
    EQUAL(entry.tag, TAG);
    success(&a);
    find_nothing();
}
