//! Four workers share the receiving end of a channel, and each waits for a job that it has sent.
use std::sync::{mpsc, Arc, Barrier, Mutex};

type Job = Box<dyn FnOnce() + Send>;
const WORKERS: usize = 4;

fn main() {
    let (jobs, queue) = mpsc::channel::<Job>();
    let queue = Arc::new(Mutex::new(queue));
    let all_taken = Arc::new(Barrier::new(WORKERS + 1));
    for _ in 0..WORKERS {
        let (queue, again, all_taken) = (queue.clone(), jobs.clone(), all_taken.clone());
        std::thread::spawn(move || loop {
            let job = queue.lock().unwrap().recv().unwrap();
            job();
        });
        let page = move || {
            all_taken.wait();
            let (done, result) = mpsc::channel();
            again.send(Box::new(move || done.send(()).unwrap())).unwrap();
            result.recv().unwrap();
        };
        jobs.send(Box::new(page)).unwrap();
    }
    all_taken.wait();
    println!("ready");
    loop {
        std::thread::park();
    }
}
