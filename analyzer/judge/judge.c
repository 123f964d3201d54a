#include "judge/judge.h"

#include "judge/blame.h"
#include "judge/crowds.h"
#include "judge/diagnosis.h"
#include "judge/graph.h"
#include "judge/holders.h"
#include "judge/process_pools.h"
#include "judge/services.h"
#include "judge/standstill.h"
#include "judge/wants.h"

void judge_scene(struct scene *scene)
{
    crowds_find(scene);
    standstill_assess(scene);
    wants_connect(scene);
    graph_solve(scene);
    for (struct queue *queue = scene->queues; queue; queue = queue->next)
        queue->diagnosis = diagnose(scene, queue);
    blame_causes(scene);
}

void judge_round(struct verdict *verdict, struct arena *arena, struct clocks *clocks,
                 const struct round *round)
{
    struct scene *scene = &verdict->scene;
    scene_init(scene, arena, round);
    services_resolve(scene);
    process_pools_resolve(scene);
    holders_infer(scene);
    clocks_advance(clocks, scene);
    judge_scene(scene);
    for (struct finding *finding = scene->findings; finding; finding = finding->next) {
        const struct queue *cause = scene_queue(scene, finding->parties->id);
        if (cause)
            clocks_add_timeline(clocks, arena, cause, finding);
    }
    verdict->outlook = outlook_of(scene);
}

void verdict_deinit(struct verdict *verdict)
{
    scene_deinit(&verdict->scene);
}
