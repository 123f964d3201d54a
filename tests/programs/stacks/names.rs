//! Rust frames: a method of the user's own, waiting inside the standard library.
use std::sync::mpsc;
use std::thread;

struct Cart(mpsc::Receiver<i32>);

impl Cart {
    #[inline(never)]
    fn checkout(&self) -> i32 {
        self.0.recv().unwrap() + 1 // the wait
    }
}

fn main() {
    let (_price, receiver) = mpsc::channel();
    let buyer = thread::Builder::new().name("buyer".into());
    let buyer = buyer.spawn(move || Cart(receiver).checkout()).unwrap();
    println!("ready");
    buyer.join().unwrap();
}
