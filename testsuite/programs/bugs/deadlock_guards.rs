// A guard lives longer than it seems to.
use std::sync::Mutex;

fn main() {
    let queue = Mutex::new(vec![1, 2, 3]);
    let mut guard = queue.lock().unwrap(); // cause
    while let Some(item) = guard.pop() {
        if item == 2 {
            queue.lock().unwrap().push(7);
        }
    }
}
