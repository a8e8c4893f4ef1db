// A missing key is unwrapped.
use std::collections::HashMap;

#[inline(never)]
fn price(prices: &HashMap<&str, u32>, item: &str) -> u32 {
    *prices.get(item).unwrap() // cause
}

fn main() {
    let prices = HashMap::from([("tea", 3), ("cake", 5)]);
    let total: u32 = ["tea", "coffee"].iter().map(|item| price(&prices, item)).sum();
    println!("{total}");
}
