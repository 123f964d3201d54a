/* The program is a list of copies, so it is assembled here, with offsets from the kernel's BTF.
 * That needs no compiler for BPF, and loads in a fraction of the time that relocating one takes. */
#include "capture/target/live/task_iterator.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "base/syscall_probe.h"
#include "base/task_stat.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* The kernel's own, or newer than some systems' headers. */
enum { TASK_WAKING = 0x200, FUNC_TASK_PT_REGS = 175 };

struct task_selector {
    uint32_t tid, pid, unused[2];
};

/* Registers that survive a call, and the stack. */
enum { CONTEXT = BPF_REG_6, TASK = BPF_REG_7, POINTER = BPF_REG_8, LEVEL = BPF_REG_9 };
enum { ROW = -(int)sizeof(struct task_row), SCRATCH = ROW - WORD_BYTES };

struct program {
    const struct btf *btf;
    bool is_incomplete; /* the kernel lacks a member */
    unsigned count;
    struct bpf_insn code[256];
};

struct member {
    int offset, size; /* both 0 if there is none */
};

/* `path` is as in C, "se.sum_exec_runtime", and likewise passes over members that have no name. */
static struct member find_member(const struct btf *btf, int type_id, const char *path)
{
    const struct btf_type *type = btf__type_by_id(btf, btf__resolve_type(btf, type_id));
    size_t length = strcspn(path, ".");
    for (int i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        int inner = (int)btf_members(type)[i].type;
        const char *name = btf__name_by_offset(btf, btf_members(type)[i].name_off);
        struct member found = {0};
        if (!*name)
            found = find_member(btf, inner, path);
        else if (strlen(name) == length && strncmp(name, path, length) == 0)
            found = path[length] ? find_member(btf, inner, path + length + 1)
                                 : (struct member){0, MAX((int)btf__resolve_size(btf, inner), 1)};
        if (found.size)
            return (struct member){found.offset + (int)btf_member_bit_offset(type, i) / NBBY,
                                   found.size};
    }
    return (struct member){0};
}

static struct member member_of(struct program *program, int type_id, const char *path)
{
    struct member member = find_member(program->btf, type_id, path);
    program->is_incomplete |= !member.size;
    return member;
}

static int struct_named(const struct program *program, const char *name)
{
    return btf__find_by_name_kind(program->btf, name, BTF_KIND_STRUCT);
}

static void emit(struct program *program, int code, int to, int from, int offset, int value)
{
    program->code[program->count++] = (struct bpf_insn){code, to, from, (int16_t)offset, value};
}

static void emit_sum(struct program *program, int to, int from, int addend)
{
    emit(program, BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0);
    if (addend)
        emit(program, BPF_ALU64 | BPF_ADD, to, 0, 0, addend);
}

static void emit_call(struct program *program, int helper)
{
    emit(program, BPF_JMP | BPF_CALL, 0, 0, 0, helper);
}

static void emit_exit(struct program *program)
{
    emit(program, BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 0);
    emit(program, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

/* Copies a member of what `base` points at to a place on the stack, which must have been cleared.
 */
static void emit_copy(struct program *program, int place, int room, int base, struct member member)
{
    emit_sum(program, BPF_REG_3, base, member.offset);
    emit_sum(program, BPF_REG_1, BPF_REG_10, place);
    emit(program, BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2, 0, 0, MIN(room, member.size));
    emit_call(program, BPF_FUNC_probe_read_kernel);
}

#define EMIT_FIELD(program, field, base, member)                    \
    emit_copy(program, ROW + (int)offsetof(struct task_row, field), \
              sizeof((struct task_row){0}).field, base, member)

static void emit_load(struct program *program, int to, int base, struct member member)
{
    emit(program, BPF_ST | BPF_MEM | BPF_DW, BPF_REG_10, 0, SCRATCH, 0);
    emit_copy(program, SCRATCH, WORD_BYTES, base, member);
    emit(program, BPF_LDX | BPF_MEM | BPF_DW, to, BPF_REG_10, SCRATCH, 0);
}

/* A thread has an id at each level of PID namespaces. We want those at our level and at its own. */
static void emit_ids(struct program *program, int task)
{
    int pid = struct_named(program, "pid"), upid = struct_named(program, "upid");
    struct member ids = member_of(program, task, "thread_pid");
    struct member level = member_of(program, pid, "level"), id = member_of(program, upid, "nr");
    id.offset += member_of(program, pid, "numbers").offset;
    for (int is_inner = 0; is_inner < 2; is_inner++) {
        if (!is_inner)
            emit_call(program, BPF_FUNC_get_current_task);
        emit_load(program, POINTER, is_inner ? TASK : BPF_REG_0, ids);
        emit_load(program, LEVEL, POINTER, level);
        emit(program, BPF_ALU64 | BPF_MUL | BPF_K, LEVEL, 0, 0,
             (int)btf__resolve_size(program->btf, upid));
        emit_load(program, POINTER, TASK, ids);
        emit(program, BPF_ALU64 | BPF_ADD | BPF_X, POINTER, LEVEL, 0, 0);
        if (is_inner)
            EMIT_FIELD(program, inner_tid, POINTER, id);
        else
            EMIT_FIELD(program, tid, POINTER, id);
    }
}

static void emit_row(struct program *program)
{
    int task = struct_named(program, "task_struct");
    for (int place = ROW; place < 0; place += WORD_BYTES)
        emit(program, BPF_ST | BPF_MEM | BPF_DW, BPF_REG_10, 0, place, 0);
    EMIT_FIELD(program, wakeups, TASK, member_of(program, task, "sched_info.pcount"));
    EMIT_FIELD(program, state, TASK, member_of(program, task, "__state"));
    EMIT_FIELD(program, is_on_cpu, TASK, member_of(program, task, "on_cpu"));
    EMIT_FIELD(program, flags, TASK, member_of(program, task, "flags"));
    EMIT_FIELD(program, exit_state, TASK, member_of(program, task, "exit_state"));
    emit_ids(program, task);
    EMIT_FIELD(program, run_ns, TASK, member_of(program, task, "se.sum_exec_runtime"));
    EMIT_FIELD(program, delay_ns, TASK, member_of(program, task, "sched_info.run_delay"));
    EMIT_FIELD(program, name, TASK, member_of(program, task, "comm"));
    EMIT_FIELD(program, thread_pointer, TASK, member_of(program, task, KERNEL_THREAD_POINTER));
    emit_sum(program, BPF_REG_1, TASK, 0);
    emit_call(program, FUNC_TASK_PT_REGS);
    EMIT_FIELD(program, saved, BPF_REG_0, ((struct member){0, KERNEL_SAVED_BYTES}));
    EMIT_FIELD(program, wakeups_after, TASK, member_of(program, task, "sched_info.pcount"));
}

/* The context holds two pointers: one to a pointer to the output, and the task or NULL. */
static void emit_program(struct program *program)
{
    /* A kernel without this ignores the selector, and would walk every process. */
    member_of(program, struct_named(program, "bpf_iter_seq_task_common"), "pid");
    emit_sum(program, CONTEXT, BPF_REG_1, 0);
    emit(program, BPF_LDX | BPF_MEM | BPF_DW, TASK, CONTEXT, WORD_BYTES, 0);
    emit(program, BPF_JMP | BPF_JNE | BPF_K, TASK, 0, 2, 0);
    emit_exit(program);
    emit_row(program);
    emit(program, BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_1, CONTEXT, 0, 0);
    emit(program, BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_1, BPF_REG_1, 0, 0);
    emit_sum(program, BPF_REG_2, BPF_REG_10, ROW);
    emit(program, BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3, 0, 0, sizeof(struct task_row));
    emit_call(program, BPF_FUNC_seq_write);
    emit_exit(program);
}

/* Not by libbpf, whose call for this changed between the versions that we build with. The kernel
 * keeps these helpers for programs under a licence that goes with its own. */
static int load(const struct program *program, int iterator_id)
{
    union bpf_attr request;
    memset(&request, 0, sizeof request);
    request.prog_type = BPF_PROG_TYPE_TRACING;
    request.expected_attach_type = BPF_TRACE_ITER;
    request.attach_btf_id = iterator_id;
    request.insns = (uintptr_t)program->code;
    request.insn_cnt = program->count;
    request.license = (uintptr_t) "Dual MIT/GPL";
    strcpy(request.prog_name, "poolwatch");
    return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request);
}

/* From Linux 6.16 on the file can be mapped, which saves one copy of its megabytes. */
static struct btf *read_kernel_btf(void)
{
    static const char path[] = "/sys/kernel/btf/vmlinux";
    SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        return NULL;
    void *bytes = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return btf__parse_raw(path);
    struct btf *btf = btf__new(bytes, file.st_size);
    munmap(bytes, file.st_size);
    return btf;
}

/* An empty program shows whether we have the privilege, before megabytes of BTF are read. */
static int assemble_and_load(void)
{
    struct program program = {0};
    emit_exit(&program);
    if (syscall_probe(SYS_bpf, -1) != SYSCALL_ALLOWED || (load(&program, 0) < 0 && errno != EINVAL))
        return -1;
    struct btf *btf = read_kernel_btf();
    if (!btf || libbpf_get_error(btf))
        return -1;
    program = (struct program){.btf = btf};
    emit_program(&program);
    int iterator_id = btf__find_by_name_kind(btf, "bpf_iter_task", BTF_KIND_FUNC);
    btf__free(btf);
    return program.is_incomplete ? -1 : load(&program, iterator_id);
}

static int loaded_program(void)
{
    static int fd = -1;
    static bool is_settled;
    if (!is_settled) {
        errno = 0;
        fd = assemble_and_load();
        is_settled = fd >= 0 || (errno != ENOMEM && errno != EMFILE && errno != EAGAIN);
    }
    return fd;
}

bool task_iterator_is_available(void)
{
    return loaded_program() >= 0;
}

static int open_iterator(struct task_selector selector)
{
    DECLARE_LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = (void *)&selector,
                        .iter_info_len = sizeof selector);
    int program = loaded_program();
    SCOPED_FD int link = program < 0 ? -1 : bpf_link_create(program, 0, BPF_TRACE_ITER, &options);
    return link < 0 ? -1 : bpf_iter_create(link);
}

size_t task_iterator_read_process(pid_t pid, struct task_row **rows)
{
    enum { FIRST_BYTES = 1024 * sizeof **rows };
    SCOPED_FD int iterator = open_iterator((struct task_selector){.pid = pid});
    size_t size = 0, capacity = 0, count = 0;
    for (ssize_t got = 1; got; size += got) {
        if (size == capacity)
            *rows = xrealloc(*rows, capacity = MAX(2 * capacity, FIRST_BYTES));
        got = read(iterator, (char *)*rows + size, capacity - size);
        if (got < 0)
            return 0;
    }
    FOR_EACH(row, *rows, size / sizeof **rows)
        if (row->tid && !row->exit_state && !(row->flags & TASK_FLAGS_OF_KERNEL))
            (*rows)[count++] = *row;
    return count;
}

bool task_iterator_read_thread(pid_t tid, struct task_row *row)
{
    SCOPED_FD int iterator = open_iterator((struct task_selector){.tid = tid});
    return iterator >= 0 && read(iterator, row, sizeof *row) == sizeof *row && row->tid == tid;
}

struct kernel_state task_row_state(const struct task_row *row)
{
    struct kernel_state kernel = {.state = RUN_RUNNING, .syscall = SYSCALL_NONE};
    if (row->state && row->state != TASK_WAKING && !row->is_on_cpu &&
        row->wakeups == row->wakeups_after) {
        kernel = kernel_state_from_registers(&row->saved);
        kernel.state = RUN_WAITING;
    }
    kernel.run_ns = row->run_ns;
    kernel.cpu_ns = row->run_ns + row->delay_ns;
    kernel.wakeups = row->wakeups;
    return kernel;
}
