// Messages arrive whole, whatever their size, mode and thread.

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#include "suite.h"

// One size for each way in which a transport is likely to move a message.
static const int SIZES[] = {0, 8, 100, 3000, 20000, 300000};

// Passes a message round the ring. If it is `expected`, its receive is posted before it is sent.
static void pass_on(int size, bool expected) {
    unsigned char *outbox = pattern(size, size + rank), *inbox = blank(size);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (expected) {
        MPI_Irecv(inbox, size, MPI_BYTE, previous, 1, WORLD, &requests[0]);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, previous, 2, NULL, 0, MPI_BYTE, next, 2, WORLD, statuses);
        MPI_Isend(outbox, size, MPI_BYTE, next, 1, WORLD, &requests[1]);
    } else {
        MPI_Isend(outbox, size, MPI_BYTE, next, 1, WORLD, &requests[1]);
        MPI_Probe(previous, 1, WORLD, statuses);
        MPI_Irecv(inbox, size, MPI_BYTE, previous, 1, WORLD, &requests[0]);
    }
    MPI_Waitall(2, requests, statuses);
    CHECK(byte_count(&statuses[0]) == size);
    CHECK(holds_pattern(inbox, size, size + previous) && is_blank_after(inbox, size));
    free(outbox);
    free(inbox);
}

static void pass_on_both_ways(int size) {
    pass_on(size, true);
    pass_on(size, false);
}

static void every_small_size_arrives(void) {
    for (int size = 0; size <= 130; size++) pass_on_both_ways(size);
}

// Protocols change where a message and its header just fill a power of two.
static void sizes_around_protocol_boundaries_arrive(void) {
    for (int room = 256; room <= 16384; room *= 2) {
        for (int header = 0; header <= 64; header += 8) {
            pass_on_both_ways(room - header);
            pass_on_both_ways(room - header + 1);
        }
    }
    for (int room = 32768; room <= 262144; room *= 2) {
        pass_on_both_ways(room);
        pass_on_both_ways(room + 1);
    }
    pass_on_both_ways(1500007);
}

static void unaligned_buffers_are_not_overrun(void) {
    for (int i = 0; i < LENGTH(SIZES); i++) {
        int size = SIZES[i] + 5;
        unsigned char *outbox = pattern(size + 3, rank), *inbox = blank(size + 7);
        unsigned char *original = pattern(size + 3, previous);
        MPI_Sendrecv(outbox + 3, size, MPI_BYTE, next, 0, inbox + 7, size, MPI_BYTE, previous, 0,
                     WORLD, MPI_STATUS_IGNORE);
        for (int at = 0; at < size; at++) CHECK(inbox[7 + at] == original[3 + at]);
        CHECK(inbox[6] == inbox[0] && is_blank_after(inbox, size + 7));
        free(outbox);
        free(inbox);
        free(original);
    }
}

static void a_rank_can_send_to_itself(void) {
    for (int i = 0; i < LENGTH(SIZES); i++) {
        unsigned char *outbox = pattern(SIZES[i], i), *inbox = blank(SIZES[i]);
        MPI_Request send;
        MPI_Issend(outbox, SIZES[i], MPI_BYTE, rank, i, WORLD, &send);
        MPI_Recv(inbox, SIZES[i], MPI_BYTE, rank, i, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        CHECK(holds_pattern(inbox, SIZES[i], i));
        free(outbox);
        free(inbox);
    }
}

static void a_synchronous_send_waits_for_its_receive(void) {
    for (int i = 0; i < LENGTH(SIZES); i++) {
        unsigned char *outbox = pattern(SIZES[i], rank), *inbox = blank(SIZES[i]);
        MPI_Request send;
        int done;
        MPI_Issend(outbox, SIZES[i], MPI_BYTE, next, 0, WORLD, &send);
        MPI_Probe(previous, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        MPI_Test(&send, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
        MPI_Barrier(WORLD);
        MPI_Recv(inbox, SIZES[i], MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        CHECK(holds_pattern(inbox, SIZES[i], previous));
        free(outbox);
        free(inbox);
    }
}

static void a_short_receive_reports_truncation_and_frees_the_sender(void) {
    MPI_Comm lenient;
    MPI_Comm_dup(WORLD, &lenient);
    MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
    for (int i = 1; i < LENGTH(SIZES); i++) {
        int room = SIZES[i] / 2, kind;
        unsigned char *outbox = pattern(SIZES[i], rank), *inbox = blank(room);
        MPI_Request send;
        MPI_Isend(outbox, SIZES[i], MPI_BYTE, next, 0, lenient, &send);
        MPI_Error_class(MPI_Recv(inbox, room, MPI_BYTE, previous, 0, lenient, MPI_STATUS_IGNORE), &kind);
        CHECK(kind == MPI_ERR_TRUNCATE && is_blank_after(inbox, room));
        CHECK(MPI_Wait(&send, MPI_STATUS_IGNORE) == MPI_SUCCESS);
        free(outbox);
        free(inbox);
    }
    MPI_Comm_free(&lenient);
}

static void strided_data_skips_the_gaps(void) {
    enum { COUNT = 10000 };
    static int outbox[3 * COUNT], inbox[3 * COUNT];
    for (int count = 1; count <= COUNT; count *= 100) {
        MPI_Datatype every_third;
        MPI_Type_vector(count, 1, 3, MPI_INT, &every_third);
        MPI_Type_commit(&every_third);
        for (int i = 0; i < 3 * count; i++) outbox[i] = i + rank, inbox[i] = -1;
        MPI_Sendrecv(outbox, 1, every_third, next, 0, inbox, 1, every_third, previous, 0, WORLD,
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < 3 * count; i++) CHECK(inbox[i] == (i % 3 ? -1 : i + previous));
        MPI_Type_free(&every_third);
    }
}

static void persistent_requests_carry_fresh_data(void) {
    int sent, received;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Recv_init(&received, 1, MPI_INT, previous, 0, WORLD, &requests[0]);
    MPI_Send_init(&sent, 1, MPI_INT, next, 0, WORLD, &requests[1]);
    for (int round = 0; round < 10; round++) {
        sent = 100 * round + rank;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        CHECK(received == 100 * round + previous);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void *exchange_on_own_tag(void *argument) {
    int tag = (intptr_t)argument;
    for (int round = 0; round < 20; round++) {
        int size = SIZES[(round + tag) % (LENGTH(SIZES) - 1)], seed = 1000 * tag + 10 * round;
        unsigned char *outbox = pattern(size, seed + rank), *inbox = blank(size);
        MPI_Sendrecv(outbox, size, MPI_BYTE, next, tag, inbox, size, MPI_BYTE, previous, tag, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK(holds_pattern(inbox, size, seed + previous));
        free(outbox);
        free(inbox);
    }
    return NULL;
}

static void threads_exchange_messages_at_once(void) {
    pthread_t threads[3];
    for (intptr_t i = 0; i < LENGTH(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, exchange_on_own_tag, (void *)i) == 0);
    for (int i = 0; i < LENGTH(threads); i++) pthread_join(threads[i], NULL);
}

const struct test_case message_cases[] = {
    CASE(every_small_size_arrives),
    CASE(sizes_around_protocol_boundaries_arrive),
    CASE(unaligned_buffers_are_not_overrun),
    CASE(a_rank_can_send_to_itself),
    CASE(a_synchronous_send_waits_for_its_receive),
    CASE(a_short_receive_reports_truncation_and_frees_the_sender),
    CASE(strided_data_skips_the_gaps),
    CASE(persistent_requests_carry_fresh_data),
    CASE(threads_exchange_messages_at_once),
    {0},
};
