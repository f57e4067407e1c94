/* Opening, binding and closing, and the objects that carry no messages. */
#include "harness.h"

CASE(an_object_in_use_refuses_to_close)
{
    open_pair();
    EQUAL(fi_close(&a.fabric->fid), -FI_EBUSY);
    EQUAL(fi_close(&a.domain->fid), -FI_EBUSY);
    EQUAL(fi_close(&a.av->fid), -FI_EBUSY);
    EQUAL(fi_close(&a.cq->fid), -FI_EBUSY);
    EQUAL(fi_close(&a.sends->fid), -FI_EBUSY);
    close_side(&a);
}

CASE(an_endpoint_works_only_once_bound_and_enabled)
{
    open_pair();
    struct fid_ep *ep;
    char byte = 0;
    OK(fi_endpoint(a.domain, a.info, &ep, NULL));
    EQUAL(fi_enable(ep), -FI_ENOCQ);
    EQUAL(fi_ep_bind(ep, &b.cq->fid, FI_SEND), -FI_EDOMAIN);
    EQUAL(fi_ep_bind(ep, &a.cq->fid, FI_TAGGED), -FI_EBADFLAGS);
    OK(fi_ep_bind(ep, &a.cq->fid, FI_SEND | FI_RECV));
    EQUAL(fi_ep_bind(ep, &a.cq->fid, FI_SEND), -FI_EINVAL);
    EQUAL(fi_enable(ep), -FI_ENOAV);
    OK(fi_ep_bind(ep, &a.av->fid, 0));
    EQUAL(fi_inject(ep, "x", 1, a.peer), -FI_EOPBADSTATE);
    EQUAL(fi_recv(ep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL), -FI_EOPBADSTATE);
    OK(fi_enable(ep));
    EQUAL(fi_ep_bind(ep, &a.sends->fid, FI_SEND), -FI_EOPBADSTATE);

    /* It shares the first endpoint's queue, and knows the address that went in before it opened. */
    OK(fi_send(ep, "x", 1, NULL, a.peer, ep));
    OK(fi_recv(b.ep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL));
    EQUAL(success(&a).op_context, ep);
    success(&b);
    EQUAL(byte, 'x');
}

CASE(unsupported_calls_say_so)
{
    open_pair();
    struct fid_ep *ep;
    struct fid_pep *pep;
    struct fid_stx *stx;
    struct fid_cq *cq;
    size_t count = 0;
    int fd;
    EQUAL(fi_passive_ep(a.fabric, a.info, &pep, NULL), -FI_ENOSYS);
    EQUAL(fi_scalable_ep(a.domain, a.info, &ep, NULL), -FI_ENOSYS);
    EQUAL(fi_stx_context(a.domain, NULL, &stx, NULL), -FI_ENOSYS);
    EQUAL(fi_cq_open(a.domain, &(struct fi_cq_attr){.wait_obj = FI_WAIT_FD}, &cq, NULL), -FI_ENOSYS);
    EQUAL(fi_control(&a.cq->fid, FI_GETWAIT, &fd), -FI_ENOSYS);
    EQUAL(fi_av_insertsvc(a.av, "node", "7", NULL, 0, NULL), -FI_ENOSYS);
    EQUAL(fi_connect(a.ep, b.name, NULL, 0), -FI_ENOSYS);
    EQUAL(fi_ep_alias(a.ep, &ep, FI_SEND), -FI_ENOSYS);
    EQUAL(fi_barrier(a.ep, a.peer, NULL), -FI_ENOSYS);
    EQUAL(fi_setopt(&a.ep->fid, FI_OPT_ENDPOINT, FI_OPT_BUFFERED_MIN, &count, sizeof count), -FI_ENOPROTOOPT);
}

CASE(a_name_is_cut_to_its_room_and_gives_its_length)
{
    open_pair();
    char name[FI_NAME_MAX] = {0}, zeros[FI_NAME_MAX] = {0};
    size_t length = 0;
    EQUAL(fi_getname(&a.ep->fid, NULL, &length), -FI_ETOOSMALL);
    EQUAL(length, a.name_length);
    length = 3;
    EQUAL(fi_getname(&a.ep->fid, name, &length), -FI_ETOOSMALL);
    OK(memcmp(name, a.name, 3));
    OK(memcmp(name + 3, zeros, sizeof name - 3));

    char text[256], cut[4];
    length = sizeof text;
    EQUAL(fi_av_straddr(a.av, b.name, text, &length), text);
    EQUAL(length, strlen(text) + 1);
    length = sizeof cut;
    fi_av_straddr(a.av, b.name, cut, &length);
    EQUAL(length, strlen(text) + 1);
    EQUAL(strlen(cut), 3);
}

CASE(a_table_gives_the_lowest_free_index)
{
    struct side c = {0};
    open_pair(.av_type = FI_AV_TABLE);
    open_side(&c, (struct options){0});
    EQUAL(a.peer, 0);
    EQUAL(insert(&a, a.name), 1);
    OK(fi_av_remove(a.av, &a.peer, 1, 0));
    EQUAL(fi_av_remove(a.av, &a.peer, 1, 0), -FI_EINVAL);
    EQUAL(fi_inject(a.ep, "x", 1, a.peer), -FI_EINVAL);
    EQUAL(insert(&a, c.name), 0);

    char name[FI_NAME_MAX], byte = 0;
    size_t length = sizeof name;
    OK(fi_av_lookup(a.av, 0, name, &length));
    EQUAL(length, c.name_length);
    OK(memcmp(name, c.name, length));
    EQUAL(fi_av_lookup(a.av, 2, name, &length), -FI_EINVAL);

    c.other = &a;
    OK(fi_inject(a.ep, "x", 1, 0));
    OK(fi_recv(c.ep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL));
    success(&c);
    EQUAL(byte, 'x');
}

CASE(an_address_stays_until_removed_as_often_as_inserted)
{
    open_pair(.av_type = FI_AV_MAP);
    EQUAL(insert(&a, b.name), a.peer);
    OK(fi_av_remove(a.av, &a.peer, 1, 0));
    OK(fi_inject(a.ep, "x", 1, a.peer));
    OK(fi_av_remove(a.av, &a.peer, 1, 0));
    EQUAL(fi_inject(a.ep, "x", 1, a.peer), -FI_EINVAL);
}

CASE(a_bad_address_fails_alone)
{
    open_pair();
    char names[2 * FI_NAME_MAX] = {0};
    memcpy(names + a.name_length, a.name, a.name_length);
    fi_addr_t inserted[2];
    int errors[2];
    EQUAL(fi_av_insert(a.av, names, 2, inserted, FI_SYNC_ERR, errors), 1);
    EQUAL(inserted[0], FI_ADDR_NOTAVAIL);
    EQUAL(errors[0], FI_EINVAL);
    EQUAL(inserted[1], 1);
    EQUAL(errors[1], 0);
}

CASE(a_region_keeps_its_key_and_its_domain)
{
    open_pair();
    struct fid_domain *domain;
    struct fid_mr *region;
    OK(fi_domain(a.fabric, a.info, &domain, NULL));
    OK(fi_mr_reg(domain, a.name, sizeof a.name, FI_SEND | FI_RECV, 0, 42, 0, &region, NULL));
    EQUAL(fi_mr_key(region), 42);
    EQUAL(fi_close(&domain->fid), -FI_EBUSY);
    OK(fi_close(&region->fid));
    OK(fi_close(&domain->fid));
}

CASE(an_event_queue_returns_what_was_written)
{
    open_pair();
    struct fid_eq *eq;
    struct fi_eq_entry written = {.data = 7}, entry;
    uint32_t kind;
    OK(fi_eq_open(a.fabric, &(struct fi_eq_attr){.flags = FI_WRITE, .wait_obj = FI_WAIT_UNSPEC}, &eq, NULL));
    EQUAL(fi_eq_sread(eq, &kind, &entry, sizeof entry, 1, 0), -FI_EAGAIN);
    EQUAL(fi_eq_write(eq, FI_MR_COMPLETE, &written, sizeof written, 0), sizeof written);
    EQUAL(fi_eq_read(eq, &kind, &entry, 1, 0), -FI_ETOOSMALL);
    EQUAL(fi_eq_read(eq, &kind, &entry, sizeof entry, FI_PEEK), sizeof entry);
    EQUAL(fi_eq_sread(eq, &kind, &entry, sizeof entry, -1, 0), sizeof entry);
    EQUAL(kind, FI_MR_COMPLETE);
    EQUAL(entry.data, 7);
    EQUAL(fi_eq_read(eq, &kind, &entry, sizeof entry, 0), -FI_EAGAIN);
    OK(fi_close(&eq->fid));
}
