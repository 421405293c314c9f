//! Generic containers, traits and a parser. Cargo hashes the package's version into the name of each function.
use std::collections::BTreeMap;
use std::str::FromStr;

pub struct Random(pub u64);

impl Random {
    pub fn draw(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % limit
    }
}

pub trait Key: PartialEq {
    fn compute_hash(&self) -> usize;
}

impl Key for u32 {
    fn compute_hash(&self) -> usize {
        (*self as usize).wrapping_mul(0x9e3779b97f4a7c15) >> 40
    }
}

impl Key for String {
    fn compute_hash(&self) -> usize {
        self.bytes().fold(5381, |hash: usize, byte| hash.wrapping_mul(33) ^ byte as usize)
    }
}

/// A hash table with chaining.
pub struct Table<K, V> {
    buckets: Vec<Vec<(K, V)>>,
}

impl<K: Key + Clone, V: Default> Table<K, V> {
    pub fn new(bucket_count: usize) -> Self {
        Table { buckets: (0..bucket_count).map(|_| Vec::new()).collect() }
    }

    #[inline(never)]
    pub fn update(&mut self, key: &K, change: impl FnOnce(&mut V)) {
        let index = key.compute_hash() % self.buckets.len();
        let bucket = &mut self.buckets[index];
        let position = bucket.iter().position(|(other, _)| other == key).unwrap_or_else(|| {
            bucket.push((key.clone(), V::default()));
            bucket.len() - 1
        });
        change(&mut bucket[position].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.buckets.iter().flatten()
    }
}

pub fn merge_sort<T: Copy>(items: &[T], is_before: &impl Fn(&T, &T) -> bool) -> Vec<T> {
    if items.len() < 2 {
        return items.to_vec();
    }
    let (left, right) = items.split_at(items.len() / 2);
    let mut right = merge_sort(right, is_before).into_iter().peekable();
    let mut merged = Vec::with_capacity(items.len());
    for item in merge_sort(left, is_before) {
        while let Some(other) = right.next_if(|other| is_before(other, &item)) {
            merged.push(other);
        }
        merged.push(item);
    }
    merged.extend(right);
    merged
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Deposit,
    Withdrawal,
    Transfer,
}

pub struct Transaction {
    pub account: u32,
    pub kind: Kind,
    pub cents: i64,
    pub payee: String,
}

impl FromStr for Transaction {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let mut fields = line.split(',');
        let mut take_field = || fields.next().ok_or_else(|| format!("too few fields in {line}"));
        let account = take_field()?.parse().map_err(|_| "bad account")?;
        let kind = match take_field()? {
            "deposit" => Kind::Deposit,
            "withdrawal" => Kind::Withdrawal,
            "transfer" => Kind::Transfer,
            other => return Err(format!("unknown kind {other}")),
        };
        let cents = take_field()?.parse().map_err(|_| "bad amount")?;
        Ok(Transaction { account, kind, cents, payee: take_field()?.to_uppercase() })
    }
}

pub trait Rule {
    fn compute_fee(&self, transaction: &Transaction) -> i64;
}

pub struct Percentage(pub i64);

impl Rule for Percentage {
    fn compute_fee(&self, transaction: &Transaction) -> i64 {
        match transaction.kind {
            Kind::Deposit => 0,
            Kind::Withdrawal => transaction.cents * self.0 / 100,
            Kind::Transfer => (transaction.cents * self.0 / 250).max(30),
        }
    }
}

pub struct Tiered<const N: usize>(pub [(i64, i64); N]);

impl<const N: usize> Rule for Tiered<N> {
    fn compute_fee(&self, transaction: &Transaction) -> i64 {
        self.0.iter().take_while(|tier| tier.0 < transaction.cents).map(|tier| tier.1).sum()
    }
}

pub struct Conditional<P, R>(pub P, pub R);

impl<P: Fn(&Transaction) -> bool, R: Rule> Rule for Conditional<P, R> {
    fn compute_fee(&self, transaction: &Transaction) -> i64 {
        if (self.0)(transaction) {
            self.1.compute_fee(transaction)
        } else {
            0
        }
    }
}

pub fn sum_fees(transactions: &[Transaction], rules: &[Box<dyn Rule>]) -> BTreeMap<(Kind, u32), i64> {
    let mut fees = BTreeMap::new();
    for transaction in transactions {
        let fee: i64 = rules.iter().map(|rule| rule.compute_fee(transaction)).sum();
        *fees.entry((transaction.kind, transaction.account % 64)).or_default() += fee;
    }
    fees
}

pub fn compute_edit_distance<T: PartialEq>(first: &[T], second: &[T]) -> usize {
    let mut row: Vec<usize> = (0..=second.len()).collect();
    for (index, item) in first.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], index + 1);
        for (column, other) in second.iter().enumerate() {
            let cost = if item == other { diagonal } else { 1 + diagonal.min(row[column]).min(row[column + 1]) };
            diagonal = std::mem::replace(&mut row[column + 1], cost);
        }
    }
    row[second.len()]
}
