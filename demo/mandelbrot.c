// Draws the Mandelbrot set. The ranks take turns at the rows, and send them to rank 0 to print.
// This is plain MPI: nothing in it knows of Verve.

#include <complex.h>
#include <mpi.h>
#include <stdio.h>

enum { ROWS = 23, COLUMNS = 60, MOST_STEPS = 200 };

struct row {
    int node;
    char picture[COLUMNS + 1];
};

static char shade(double complex point) {
    static const char shades[] = "   ..,:;-=+*%";
    double complex z = 0;
    for (unsigned step = 0; step < MOST_STEPS; step++) {
        z = z * z + point;
        if (cabs(z) > 2) return step < sizeof shades - 1 ? shades[step] : '#';
    }
    return '@';
}

static struct row draw(int y, int node) {
    struct row row = {.node = node};
    for (int x = 0; x < COLUMNS; x++)
        row.picture[x] = shade(-2.1 + 2.8 * x / COLUMNS + (2.4 * y / (ROWS - 1) - 1.2) * I);
    return row;
}

// Numbers the nodes in the order of their first ranks.
static int find_node(void) {
    MPI_Comm neighbours;
    int local_rank, nodes_so_far;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbours);
    MPI_Comm_rank(neighbours, &local_rank);
    int is_first = local_rank == 0;
    MPI_Scan(&is_first, &nodes_so_far, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Bcast(&nodes_so_far, 1, MPI_INT, 0, neighbours);
    MPI_Comm_free(&neighbours);
    return nodes_so_far - 1;
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int node = find_node();

    for (int y = 0; y < ROWS; y++) {
        int artist = y % ranks;
        struct row row;
        if (rank == artist) row = draw(y, node);
        if (rank == artist && rank != 0) MPI_Send(&row, sizeof row, MPI_BYTE, 0, y, MPI_COMM_WORLD);
        if (rank != 0) continue;
        if (artist != 0) MPI_Recv(&row, sizeof row, MPI_BYTE, artist, y, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("%s  rank %d, node %d\n", row.picture, artist, row.node);
    }
    MPI_Finalize();
}
