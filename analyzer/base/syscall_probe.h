/* Would this system call end the analyzer? A seccomp filter that it has inherited, such as
 * systemd's SystemCallFilter=, kills on any call outside its list, and cannot be read. So a
 * throw-away child makes the call first. */
#pragma once

enum syscall_fate {
    SYSCALL_ALLOWED, /* it reaches the kernel, which may still say no */
    SYSCALL_REFUSED, /* it fails with EPERM, EACCES or ENOSYS */
    SYSCALL_KILLS,   /* or no child could be started to find out, which is not remembered */
};

/* The child passes `argument` first, since filters often test that, then -1 and zeroes: choose a
 * call that fails harmlessly so. Answers are remembered. Without a filter there is no child, and
 * the answer is SYSCALL_ALLOWED. */
enum syscall_fate syscall_probe(long number, long argument);
