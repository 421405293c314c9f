//! Usage: ledger ROUNDS
use ledger::*;

fn generate_lines(random: &mut Random) -> Vec<String> {
    let kinds = ["deposit", "deposit", "withdrawal", "transfer", "transfer", "transfer", "refund"];
    (0..2000)
        .map(|_| {
            let kind = kinds[random.draw(7) as usize];
            format!("{},{kind},{},shop number {}", random.draw(500), random.draw(90000), random.draw(150))
        })
        .collect()
}

fn create_rules(threshold: i64) -> Vec<Box<dyn Rule>> {
    vec![
        Box::new(Percentage(2)),
        Box::new(Tiered([(100, 1), (5000, 4), (20000, 9), (70000, 20)])),
        Box::new(Conditional(move |item: &Transaction| item.cents > threshold, Percentage(1))),
        Box::new(Conditional(|item: &Transaction| item.payee.ends_with('7'), Tiered([(10, 2), (900, 3)]))),
    ]
}

fn rank_accounts(transactions: &[Transaction]) -> i64 {
    let mut balances = Table::<u32, i64>::new(97);
    for item in transactions {
        match item.kind {
            Kind::Deposit => balances.update(&item.account, |balance| *balance += item.cents),
            _ => balances.update(&item.account, |balance| *balance -= item.cents),
        }
    }
    let rows: Vec<(u32, i64)> = balances.iter().copied().collect();
    let mut amounts: Vec<i64> = transactions.iter().map(|item| item.cents).collect();
    amounts.sort_by_key(|cents| cents % 1000);
    merge_sort(&rows, &|first, second| first.1 > second.1)[0].1 + merge_sort(&amounts, &|first, second| first < second)[9]
}

fn count_similar_payees(transactions: &[Transaction]) -> usize {
    let mut counts = Table::<String, usize>::new(31);
    for item in transactions {
        counts.update(&item.payee, |count| *count += 1);
    }
    counts
        .iter()
        .filter(|(payee, _)| compute_edit_distance(payee.as_bytes(), b"SHOP NUMBER 42") < 2)
        .map(|(_, count)| count)
        .sum()
}

fn main() {
    let rounds: usize = std::env::args().nth(1).and_then(|text| text.parse().ok()).expect("ROUNDS is a number");
    let (mut random, rules) = (Random(1), create_rules(60000));
    let mut checksum = 0;
    for _ in 0..rounds {
        let lines = generate_lines(&mut random);
        let transactions: Vec<Transaction> = lines.iter().filter_map(|line| line.parse().ok()).collect();
        checksum += sum_fees(&transactions, &rules).values().sum::<i64>();
        checksum += rank_accounts(&transactions) + count_similar_payees(&transactions) as i64;
    }
    println!("{checksum}");
}
