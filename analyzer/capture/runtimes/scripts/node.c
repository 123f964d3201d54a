/* Node.js, through the interface that V8 offers to add-ons. A `Local` there is the address of a
 * slot that holds an object's address, and an empty `MaybeLocal` is 0. */
#include "capture/runtimes/scripts/language.h"
#include "capture/runtimes/scripts/promises.h"

EMBED_SCRIPT(node_script, "node.js");

#define GET_ISOLATE "_ZN2v87Isolate10GetCurrentEv"
#define GET_CONTEXT "_ZN2v87Isolate17GetCurrentContextEv"
#define NEW_SEAL "_ZN2v815SealHandleScopeC1EPNS_7IsolateE"
#define END_SEAL "_ZN2v815SealHandleScopeD1Ev"
#define NEW_STRING "_ZN2v86String11NewFromUtf8EPNS_7IsolateEPKcNS_13NewStringTypeEi"
#define COMPILE \
    "_ZN2v86Script7CompileENS_5LocalINS_7ContextEEENS1_INS_6StringEEEPNS_12ScriptOriginE"
#define RUN "_ZN2v86Script3RunENS_5LocalINS_7ContextEEE"
#define SET_ELEMENT "_ZN2v86Object3SetENS_5LocalINS_7ContextEEEjNS1_INS_5ValueEEE"
#define RESOLVE "_ZN2v87Promise8Resolver7ResolveENS_5LocalINS_7ContextEEENS2_INS_5ValueEEE"
#define WRITE_STRING "_ZN4node11DecodeWriteEPN2v87IsolateEPcmNS0_5LocalINS0_5ValueEEENS_8encodingE"

struct node {
    struct question *question;
    struct caller *caller;
    uint64_t isolate, context;
};

/* An idle loop forbids new handles, with a seal. A HandleScope would lift that, but newer versions
 * do not export its constructor. The end of a seal that remembers no earlier one does as well. */
static void enter(struct node *node)
{
    enum { EARLIER_LEVEL = 2, SEAL_WORDS };
    uint64_t seal = caller_reserve(node->caller, SEAL_WORDS * sizeof seal);
    CALL(node->caller, NEW_SEAL, seal, node->isolate);
    caller_write(node->caller, seal + EARLIER_LEVEL * sizeof seal, &(int){0}, sizeof(int));
    CALL(node->caller, END_SEAL, seal);
    node->context = CALL(node->caller, GET_CONTEXT, node->isolate);
}

static uint64_t evaluate(const struct node *node, const char *code)
{
    struct caller *caller = node->caller;
    uint64_t source =
        CALL(caller, NEW_STRING, node->isolate, caller_put_text(caller, code), 0, strlen(code));
    uint64_t value =
        CALL(caller, RUN, CALL(caller, COMPILE, node->context, source, 0), node->context);
    caller->has_failed |= !value;
    return value;
}

static char *evaluate_text(const struct node *node, const char *code)
{
    enum { UTF8 = 1 };
    uint64_t text = evaluate(node, code), bytes = caller_reserve(node->caller, LONGEST_ANSWER);
    uint64_t size =
        CALL(node->caller, WRITE_STRING, node->isolate, bytes, LONGEST_ANSWER, text, UTF8);
    return question_read_text(node->question, bytes, size);
}

/* The script cannot get at a promise by itself, nor settle one that it has not made. But a promise
 * that is resolved with a "thenable" hands that object new functions which settle it. */
static void hand_over(const struct node *node, const uint64_t *handles, size_t count)
{
    uint64_t list = evaluate(node, "poolwatch.promises");
    uint64_t thenable = evaluate(node, "poolwatch.thenable");
    for (size_t i = 0; i < count; i++) {
        CALL(node->caller, SET_ELEMENT, list, node->context, i, handles[i]);
        CALL(node->caller, RESOLVE, handles[i], node->context, thenable);
    }
}

static void find_coroutines(const struct node *node)
{
    struct question *question = node->question;
    struct promise_layout layout;
    uint64_t awaited = evaluate(node, "globalThis.poolwatch = new Promise(() => {})");
    uint64_t result = evaluate(node, "(async () => { await poolwatch })()");
    if (promises_learn(node->caller, awaited, result, &layout))
        question->caveat = promises_find(question, &layout);
    else
        question->caveat = "the async functions of this version of Node cannot be found";
}

static char *describe_coroutines(struct node *node)
{
    struct question *question = node->question;
    find_coroutines(node);
    if (!question->coroutine_count)
        return arena_strdup(question->arena, "");
    /* Some may be newer than the copy. Any allocation may move them, so the first thing in the
     * next is to give each one a handle, which the collector keeps up to date. */
    caller_copy_afresh(node->caller);
    enter(node);
    uint64_t *handles = ARENA_ARRAY(question->arena, uint64_t, question->coroutine_count);
    for (size_t i = 0; i < question->coroutine_count; i++) {
        handles[i] = CALL(node->caller, GET_CONTEXT, node->isolate);
        caller_write(node->caller, handles[i], &question->coroutines[i], sizeof *handles);
    }
    evaluate(node, node_script);
    hand_over(node, handles, question->coroutine_count);
    return evaluate_text(node, "poolwatch.describeCoroutines()");
}

static char *ask_node(struct question *question)
{
    struct caller *caller = &question->caller;
    struct node node = {question, caller, .isolate = CALL(caller, GET_ISOLATE, 0)};
    question->is_native = !node.isolate;
    if (question->is_native)
        return arena_strdup(question->arena, "");
    enter(&node);
    evaluate(&node, node_script);
    char *frames = evaluate_text(&node, "poolwatch.describeThread()");
    /* Under a callback that blocks, no promise can go on. */
    return !frames || *frames || caller->has_failed ? frames : describe_coroutines(&node);
}

const struct language node_language = {"Node", WRITE_STRING, ask_node, .has_coroutines = true};
