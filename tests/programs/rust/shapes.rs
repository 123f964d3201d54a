//! Ways to use rayon, tokio and threadpool, faulty and healthy. Usage: shapes SHAPE [WORKERS]
use rayon::prelude::*;
use std::sync::{mpsc, Arc, Barrier, Mutex};
use std::time::{Duration, Instant};
use std::{env, hint, thread};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task;

/// Short enough to count as a wait that ends.
const FOREVER: Duration = Duration::from_secs(50);
const STEP: Duration = Duration::from_millis(20);

fn workers() -> usize {
    env::args().nth(2).map_or(3, |count| count.parse().unwrap())
}

/// How long a healthy shape lasts.
fn hold() -> Duration {
    Duration::from_secs_f64(env::var("HOLD").map_or(1.5, |seconds| seconds.parse().unwrap()))
}

/// Keeps the main thread able to go on, so that only the workers' own waits can show a deadlock.
fn stay() {
    thread::sleep(FOREVER);
}

#[inline(never)]
fn nap(time: Duration) {
    thread::sleep(time); // sleeps
    hint::black_box(());
}

fn spin(until: Instant) {
    while Instant::now() < until {}
}

/// Has `spawn` start `task` once for each worker, and holds them all until the last has started.
fn fill(spawn: impl Fn(Box<dyn FnOnce() + Send>), task: impl Fn() + Send + Clone + 'static) {
    let started = Arc::new(Barrier::new(workers()));
    for _ in 0..workers() {
        let (started, task) = (started.clone(), task.clone());
        spawn(Box::new(move || {
            started.wait();
            task();
        }));
        thread::sleep(STEP); // so that each task wakes a worker of its own
    }
}

#[inline(never)]
fn receive_from_job() {
    let (sender, receiver) = mpsc::channel();
    rayon::spawn(move || sender.send(1).unwrap());
    assert_eq!(receiver.recv(), Ok(1)); // receives
}

#[inline(never)]
fn poll_for_job() {
    let (sender, receiver) = mpsc::channel();
    rayon::spawn(move || sender.send(1).unwrap());
    while receiver.recv_timeout(STEP).is_err() {}
}

fn rayon_pool() -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(workers()).build().unwrap()
}

fn rayon_shape(shape: &str) {
    let (pool, other) = (rayon_pool(), rayon_pool());
    let spawn = |job| pool.spawn(job);
    let end = Instant::now() + hold();
    match shape {
        "recv" => fill(spawn, receive_from_job),
        "poll" => fill(spawn, poll_for_job),
        "sleep" => (0..workers() + 5).for_each(|_| {
            spawn(Box::new(|| nap(FOREVER)));
            thread::sleep(STEP);
        }),
        "global" => {
            rayon::ThreadPoolBuilder::new().num_threads(workers()).build_global().unwrap();
            fill(rayon::spawn, receive_from_job);
        }
        "fed-from-outside" => {
            let (_sender, receiver) = mpsc::channel::<()>();
            let receiver = Mutex::new(receiver);
            thread::spawn(stay);
            pool.install(|| (0..64).into_par_iter().for_each(|_| receiver.lock().unwrap().recv().unwrap()));
        }
        "idle" => return nap(hold()),
        "join" => return pool.install(|| rayon::join(|| nap(STEP), || spin(end)).0),
        "scope" => {
            return pool.scope(|scope| {
                scope.spawn(|_| nap(hold()));
                nap(STEP);
            })
        }
        "install" => return pool.install(|| other.install(|| nap(hold()))),
        "short-sleeps" => {
            let count = hold().as_millis() / STEP.as_millis() * workers() as u128;
            return pool.install(|| (0..count).into_par_iter().for_each(|_| nap(STEP)));
        }
        "one-busy" => {
            pool.spawn(move || spin(end));
            (1..workers()).for_each(|_| pool.spawn(|| nap(hold())));
            return nap(hold());
        }
        _ => panic!("unknown shape"),
    }
    stay();
}

#[inline(never)]
fn block_on_task() {
    futures::executor::block_on(tokio::spawn(async {})).unwrap(); // blocks on a task
}

#[inline(never)]
fn block_on_blocking_task() {
    Handle::current().block_on(task::spawn_blocking(|| ())).unwrap();
}

fn tokio_runtime(blocking_threads: usize) -> Runtime {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(workers()).max_blocking_threads(blocking_threads);
    builder.enable_all().build().unwrap()
}

fn tokio_shape(shape: &str) {
    let (runtime, capped) = (tokio_runtime(512), tokio_runtime(workers()));
    let spawn = |job: Box<dyn FnOnce() + Send>| drop(runtime.spawn(async { job() }));
    let spawn_capped = |job| drop(capped.spawn_blocking(job));
    let end = Instant::now() + hold();
    let await_all = |tasks: Vec<task::JoinHandle<()>>| {
        runtime.block_on(futures::future::join_all(tasks));
    };
    match shape {
        "block-on" => fill(spawn, block_on_task),
        "sleep" => (0..workers() + 5).for_each(|_| {
            spawn(Box::new(|| nap(FOREVER)));
            thread::sleep(STEP);
        }),
        "blocking-nested" => fill(spawn_capped, block_on_blocking_task),
        "blocking-sleep" => (0..workers() + 5).for_each(|_| drop(capped.spawn_blocking(|| nap(FOREVER)))),
        "idle" => return nap(hold()),
        "await" => return await_all((0..16).map(|_| runtime.spawn(async { tokio::time::sleep(hold()).await })).collect()),
        "in-place" => {
            fill(spawn, || task::block_in_place(|| nap(hold())));
            return nap(hold());
        }
        "in-place-block-on" => {
            fill(spawn, || task::block_in_place(|| Handle::current().block_on(tokio::time::sleep(hold()))));
            return nap(hold());
        }
        "spawn-blocking" => return await_all((0..16).map(|_| runtime.spawn_blocking(|| nap(hold()))).collect()),
        "blocking-full" => {
            fill(spawn_capped, || Handle::current().block_on(tokio::time::sleep(hold())));
            return nap(hold());
        }
        "blocking-steady" => {
            let count = hold().as_millis() / STEP.as_millis() * workers() as u128;
            return await_all((0..count).map(|_| capped.spawn_blocking(|| nap(STEP))).collect());
        }
        "one-busy" => {
            runtime.spawn(async move { spin(end) });
            for _ in 1..workers() {
                nap(STEP);
                runtime.spawn(async { nap(hold()) });
            }
            return nap(hold());
        }
        _ => panic!("unknown shape"),
    }
    stay();
}

#[inline(never)]
fn receive_from_pool(pool: &threadpool::ThreadPool) {
    let (sender, receiver) = mpsc::channel();
    pool.execute(move || sender.send(1).unwrap());
    assert_eq!(receiver.recv(), Ok(1));
}

fn threadpool_shape(shape: &str) {
    let (pool, _other) = (threadpool::ThreadPool::new(workers()), threadpool::ThreadPool::new(2));
    let inner = pool.clone();
    match shape {
        "recv" => fill(|job| pool.execute(job), move || receive_from_pool(&inner)),
        "sleep" => (0..workers() + 5).for_each(|_| pool.execute(|| nap(FOREVER))),
        "full" => fill(|job| pool.execute(job), || nap(hold())),
        "idle" => nap(hold()),
        _ => panic!("unknown shape"),
    }
    pool.join();
}

fn main() {
    let name = env::args().nth(1).expect("a shape");
    match name.split_once('-') {
        Some(("rayon", shape)) => rayon_shape(shape),
        Some(("tokio", shape)) => tokio_shape(shape),
        Some(("threadpool", shape)) => threadpool_shape(shape),
        _ => panic!("unknown shape"),
    }
}
