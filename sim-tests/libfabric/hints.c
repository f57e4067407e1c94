/* fi_getinfo. */
#include "harness.h"

CASE(no_hints_give_one_thread_safe_reliable_endpoint)
{
    struct fi_info *info;
    OK(get_info(NULL, &info));
    EQUAL(info->next, NULL);
    OK(strcmp(info->fabric_attr->prov_name, "verve"));
    EQUAL(info->ep_attr->type, FI_EP_RDM);
    EQUAL(info->caps, FI_MSG | FI_TAGGED | FI_SEND | FI_RECV | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE |
                          FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE |
                          FI_LOCAL_COMM | FI_REMOTE_COMM);
    EQUAL(info->mode, 0);
    EQUAL(info->domain_attr->threading, FI_THREAD_SAFE);
    EQUAL(info->domain_attr->mr_mode, REGISTRATION | FI_MR_ENDPOINT);
    EQUAL(info->domain_attr->cq_data_size, 4);
    TRUE(info->tx_attr->msg_order & FI_ORDER_SAS);
    TRUE(info->ep_attr->max_msg_size > 1ul << 40);
    fi_freeinfo(info);
}

CASE(an_answer_is_accepted_as_a_hint)
{
    struct fi_info *first, *second;
    OK(get_info(NULL, &first));
    OK(get_info(first, &second));
    char *text = strdup(fi_tostr(first, FI_TYPE_INFO));
    OK(strcmp(text, fi_tostr(second, FI_TYPE_INFO)));
}

CASE(only_the_capabilities_that_were_asked_for_are_given)
{
    struct fi_info hints = {.caps = FI_TAGGED | FI_RECV}, *info;
    OK(get_info(&hints, &info));
    EQUAL(info->caps, FI_TAGGED | FI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM);
    EQUAL(info->rx_attr->caps, FI_TAGGED | FI_RECV);
}

CASE(choices_that_are_the_applications_are_honoured)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->domain_attr->threading = FI_THREAD_COMPLETION;
    hints->domain_attr->av_type = FI_AV_MAP;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR;
    hints->tx_attr->op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    hints->rx_attr->size = 1 << 20;
    hints->ep_attr->mem_tag_format = 0x30ff;
    OK(get_info(hints, &info));
    EQUAL(info->mode, 0);
    EQUAL(info->domain_attr->threading, FI_THREAD_COMPLETION);
    EQUAL(info->domain_attr->av_type, FI_AV_MAP);
    EQUAL(info->domain_attr->mr_mode, 0);
    EQUAL(info->tx_attr->op_flags, FI_COMPLETION | FI_DELIVERY_COMPLETE);
    EQUAL(info->rx_attr->size, 1 << 20);
    EQUAL(info->ep_attr->mem_tag_format, 0x30ff);
}

CASE(remote_memory_without_binding_regions_has_one_endpoint)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->caps = FI_RMA | FI_WRITE;
    hints->domain_attr->mr_mode = REGISTRATION | FI_MR_VIRT_ADDR;
    OK(get_info(hints, &info));
    EQUAL(info->caps, FI_RMA | FI_WRITE | FI_LOCAL_COMM | FI_REMOTE_COMM);
    EQUAL(info->domain_attr->mr_mode, REGISTRATION);
    EQUAL(info->domain_attr->ep_cnt, 1);
}

#define REFUSED(wish)                                                                              \
    do {                                                                                           \
        struct fi_info *hints = fi_allocinfo(), *info;                                             \
        hints->wish;                                                                               \
        EQUAL(get_info(hints, &info), -FI_ENODATA);                                                \
        fi_freeinfo(hints);                                                                        \
    } while (0)

CASE(a_wish_that_cannot_be_met_finds_nothing)
{
    REFUSED(caps = FI_TAGGED | FI_RMA);
    REFUSED(caps = FI_MSG | FI_HMEM);
    REFUSED(addr_format = FI_SOCKADDR_IN);
    REFUSED(src_addr = strdup("node"));
    REFUSED(ep_attr->type = FI_EP_MSG);
    REFUSED(ep_attr->type = FI_EP_DGRAM);
    REFUSED(ep_attr->tx_ctx_cnt = 2);
    REFUSED(ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT);
    REFUSED(tx_attr->inject_size = 1 << 20);
    REFUSED(tx_attr->msg_order = FI_ORDER_SAS | FI_ORDER_WAW);
    REFUSED(tx_attr->op_flags = FI_COMMIT_COMPLETE);
    REFUSED(rx_attr->iov_limit = 2);
    REFUSED(domain_attr->cq_data_size = 8);
    REFUSED(domain_attr->data_progress = FI_PROGRESS_AUTO);
    REFUSED(domain_attr->name = strdup("other"));
    REFUSED(fabric_attr->name = strdup("other"));

    struct fi_info *info;
    EQUAL(fi_getinfo(FI_VERSION(1, 4), NULL, NULL, 0, NULL, &info), -FI_ENODATA);
    EQUAL(fi_getinfo(fi_version(), NULL, "7", FI_SOURCE, NULL, &info), -FI_ENODATA);
}
