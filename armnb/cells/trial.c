// Tries a kernel in a child process, which may crash or hang without harm. It is compiled with each cell.
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "armnb.h"

// In memory that the parent shares: whether the kernel returned, and the address at which it failed.
static volatile uintptr_t *report;

static void on_fault(int number, siginfo_t *fault, void *context) {
    (void)context;
    report[1] = (uintptr_t)fault->si_addr;
    signal(number, SIG_DFL);
    raise(number);
}

// Returns the child's process id. The child has no other thread and no Python, so it calls only the system.
int armnb_try(armnb_function run, armnb_work *work, unsigned seconds, uintptr_t *shared) {
    const pid_t child = fork();
    if (child) return child;
    report = shared;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    const int fatal[] = {SIGALRM, SIGABRT, SIGFPE, SIGILL, SIGTRAP, SIGINT};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) signal(fatal[i], SIG_DFL);
    const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
    alarm(seconds);
    run(work, 0, 1);
    report[0] = 1;
    _exit(0);
}
