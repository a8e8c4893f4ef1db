//! Threads that share a map behind a mutex and report over a channel. One of them panics.
use std::collections::HashMap;
use std::sync::{mpsc, Arc, Mutex};

fn main() {
    let rounds: u64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let counts = Arc::new(Mutex::new(HashMap::new()));
    let (sender, receiver) = mpsc::sync_channel(4);
    for worker in 0..4u64 {
        let (counts, sender) = (counts.clone(), sender.clone());
        std::thread::spawn(move || {
            for round in 0..rounds {
                let mut words: Vec<_> = (0..5000).map(|i| (i * 7919 % (round + 997)).to_string()).collect();
                words.sort();
                *counts.lock().unwrap().entry(words[2500].clone()).or_insert(0) += 1;
                sender.send(words.concat().len() as u64 * 6 / worker).unwrap();
            }
        });
    }
    drop(sender);
    let total: u64 = receiver.iter().sum();
    println!("{} {}", total, counts.lock().unwrap().len());
    std::process::exit(3);
}
