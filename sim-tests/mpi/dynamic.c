// dynamic spawn|connect: makes an intercommunicator in one of MPI's dynamic ways, and uses it.

#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { CHILDREN = 2 };

// The lower half of the ranks accepts a connection from the upper half.
static MPI_Comm connect_halves(int rank, int ranks) {
    char port[MPI_MAX_PORT_NAME] = "";
    int is_client = rank >= ranks / 2;
    MPI_Comm half, link;
    MPI_Comm_split(MPI_COMM_WORLD, is_client, 0, &half);
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    (is_client ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, half, &link);
    if (rank == 0) MPI_Close_port(port);
    MPI_Comm_free(&half);
    return link;
}

int main(int argc, char **argv) {
    int rank, ranks, one = 1, heard;
    MPI_Comm link, everyone;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_get_parent(&link);
    int is_child = link != MPI_COMM_NULL;
    if (!is_child && strcmp(argv[1], "spawn") == 0)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, CHILDREN, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &link,
                       MPI_ERRCODES_IGNORE);
    else if (!is_child)
        link = connect_halves(rank, ranks);

    MPI_Intercomm_merge(link, is_child, &everyone);
    MPI_Allreduce(&one, &heard, 1, MPI_INT, MPI_SUM, everyone);
    if (!is_child && rank == 0) printf("%d processes met\n", heard);
    MPI_Comm_free(&everyone);
    MPI_Comm_disconnect(&link);
    MPI_Finalize();
}
