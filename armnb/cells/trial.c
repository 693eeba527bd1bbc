// Tries a kernel in a child process, which may crash or hang without harm. It is compiled with each cell.
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "armnb.h"

// The parent reads these three numbers: whether the kernel returned, the address at which it failed, and the signal.
static volatile uintptr_t *report;

// The child exits by itself. If the signal ended it, macOS would tell the user that Python has crashed.
static void on_fault(int number, siginfo_t *fault, void *context) {
    (void)context;
    report[1] = (uintptr_t)fault->si_addr;
    report[2] = (uintptr_t)number;
    _exit(1);
}

// Starts the child, and returns its process id. A forked child cannot safely use Python, so it makes only system calls.
int armnb_try(armnb_function run, armnb_work *work, unsigned seconds, uintptr_t *shared) {
    const pid_t child = fork();
    if (child) return child;
    report = shared;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGALRM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    const int faults[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGTRAP};
    const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigaction(faults[i], &action, NULL);
    alarm(seconds);
    run(work, 0, 1);
    report[0] = 1;
    _exit(0);
}
