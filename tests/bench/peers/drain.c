/* Reads sockets that Python has opened, and times each "~" and nine digits: a line's number.
 *
 * In C, to have room to spare beside a server that writes each line to each viewer by itself.
 * It knows no protocol, so it answers no heartbeat, and a run must be short.
 */
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define DIGITS 9
#define EVENTS 256

struct timing {
    double start, rate, stop, bins_per_second;
    int64_t bin_count, *bins, beat_count;
    const double *beats;
};

/* A number may be cut in two by the end of a read. */
struct reader {
    int digits_due;
    int64_t number;
};

static double monotonic(void)
{
    struct timespec moment;
    clock_gettime(CLOCK_MONOTONIC, &moment);
    return moment.tv_sec + moment.tv_nsec * 1e-9;
}

static int64_t count_lines(struct reader *reader, const char *at, const char *end, const struct timing *timing)
{
    double elapsed = monotonic() - timing->start;
    int64_t lines = 0;
    while (at < end) {
        if (!reader->digits_due) {
            if (!(at = memchr(at, '~', end - at)))
                break;
            *reader = (struct reader){.digits_due = DIGITS};
            at++;
        } else if (*at < '0' || *at > '9') {
            reader->digits_due = 0;
        } else {
            reader->number = reader->number * 10 + (*at++ - '0');
            if (--reader->digits_due == 0) {
                int64_t place = reader->number % timing->beat_count;
                double due = (reader->number - place + timing->beats[place]) / timing->rate;
                int64_t bin = (elapsed - due) * timing->bins_per_second;
                timing->bins[bin < 0 ? 0 : bin < timing->bin_count ? bin : timing->bin_count - 1]++;
                lines++;
            }
        }
    }
    return lines;
}

/* Adds each socket's lines to `received`, until `timing->stop`. Returns the bytes read, or -1. */
int64_t drain(const int *sockets, int count, int64_t *received, const struct timing *timing)
{
    static char space[256 << 10];
    struct epoll_event ready[EVENTS];
    struct reader *readers = calloc(count, sizeof *readers);
    int watcher = epoll_create1(0);
    int64_t total = readers && watcher >= 0 ? 0 : -1;

    for (int i = 0; i < count && total == 0; i++)
        total = epoll_ctl(watcher, EPOLL_CTL_ADD, sockets[i], &(struct epoll_event){EPOLLIN, {.u32 = i}});
    while (total >= 0 && monotonic() < timing->stop) {
        int found = epoll_wait(watcher, ready, EVENTS, 20);
        for (int k = 0; k < found; k++) {
            uint32_t i = ready[k].data.u32;
            ssize_t size = recv(sockets[i], space, sizeof space, 0);
            if (size > 0) {
                total += size;
                received[i] += count_lines(&readers[i], space, space + size, timing);
            } else if (size == 0 || errno != EAGAIN) {
                epoll_ctl(watcher, EPOLL_CTL_DEL, sockets[i], NULL);
            }
        }
    }
    close(watcher);
    free(readers);
    return total;
}
