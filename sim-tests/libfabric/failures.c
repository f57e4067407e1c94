/* Lost peers and bad settings. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "harness.h"

enum { TAG = 5 };

static int real_stderr;

static void capture_stderr(void)
{
    real_stderr = dup(STDERR_FILENO);
    dup2(memfd_create("stderr", 0), STDERR_FILENO);
}

/* Exactly one error was printed since the capture, with advice, and it mentions `cause`. */
static void announced_once(const char *cause)
{
    char text[4096] = {0};
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    dup2(real_stderr, STDERR_FILENO);
    fputs(text, stderr);
    TRUE(length > 0);
    EQUAL(strstr(text, "error: "), text);
    EQUAL(strstr(text + 1, "error: "), NULL);
    TRUE(strstr(text, cause));
    TRUE(strstr(text, "\nhelp: "));
}

/* Opens `a`, with a peer in another process that polls until it is killed. */
static pid_t open_with_child(void)
{
    int names[2];
    OK(pipe(names));
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        open_side(&b, (struct options){0});
        EQUAL(write(names[1], b.name, sizeof b.name), sizeof b.name);
        for (struct fi_cq_tagged_entry entry;;)
            fi_cq_sread(b.cq, &entry, 1, NULL, -1);
    }
    open_side(&a, (struct options){0});
    EQUAL(read(names[0], b.name, sizeof b.name), sizeof b.name);
    a.peer = insert(&a, b.name);
    return child;
}

CASE(a_killed_peer_fails_what_depends_on_it_and_is_named_once)
{
    pid_t child = open_with_child();
    char process[32], text[256], *bytes = pattern(LARGE, 0);
    snprintf(process, sizeof process, "process %d ", child);
    OK(send_with(&a, bytes, LARGE, TAG, bytes, 0));
    OK(fi_trecv(a.ep, NULL, 0, NULL, a.peer, TAG, 0, &a));
    silence(&a);

    capture_stderr();
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    struct fi_cq_err_entry first = failure(&a), second = failure(&a);
    ssize_t inject = fi_tinject(a.ep, NULL, 0, a.peer, TAG), send = send_with(&a, bytes, 1, TAG, &b, 0);
    announced_once(process);

    EQUAL(first.err, FI_EIO);
    EQUAL(second.err, FI_EIO);
    EQUAL(first.flags ^ second.flags, FI_SEND | FI_RECV);
    EQUAL(first.flags & FI_SEND ? first.op_context : second.op_context, bytes);
    TRUE(strstr(fi_cq_strerror(a.cq, second.prov_errno, second.err_data, text, sizeof text), process));
    EQUAL(inject, -FI_EIO);
    OK(send);

    /* The text is cut to the room that the application brings. */
    struct fi_cq_err_entry later[2] = {{.err_data = text, .err_data_size = 8}};
    EQUAL(fi_cq_readerr(a.cq, later, 0), 1);
    EQUAL(later->op_context, &b);
    EQUAL(later->err_data, text);
    OK(strcmp(text, "process"));
    EQUAL(fi_cntr_readerr(a.sends), 2);
    close_side(&a);
}

CASE(a_bad_setting_is_named)
{
    open_pair();
    struct fid_ep *ep;
    setenv("VERVE_NODE", "first", 1);
    capture_stderr();
    int result = fi_endpoint(a.domain, a.info, &ep, NULL);
    announced_once("VERVE_NODE");
    EQUAL(result, -FI_EINVAL);
}

CASE(a_peer_on_another_node_is_refused_without_a_card)
{
    open_side(&a, (struct options){0});
    setenv("VERVE_NODE", "1", 1);
    open_side(&b, (struct options){0});
    fi_addr_t address;
    capture_stderr();
    int inserted = fi_av_insert(a.av, b.name, 1, &address, 0, NULL);
    announced_once("no card");
    EQUAL(inserted, 0);
    EQUAL(address, FI_ADDR_NOTAVAIL);
    EQUAL(insert(&a, a.name), 0);
}
