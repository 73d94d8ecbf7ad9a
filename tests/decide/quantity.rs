//! Quantities, against an oracle that works on whole numbers of any length.

use std::cmp::Ordering;

use crate::decide::objects::quantity::{Bytes, Notation};

/// A natural number in base 2³², least significant limb first.
#[derive(Clone, Default)]
struct Big(Vec<u32>);

impl Big {
    fn times_plus(mut self, factor: u32, addend: u32) -> Self {
        let mut carry = u64::from(addend);
        for limb in &mut self.0 {
            carry += u64::from(*limb) * u64::from(factor);
            *limb = carry as u32;
            carry >>= 32;
        }
        self.0.extend((carry > 0).then_some(carry as u32));
        self
    }

    fn of(digits: &str) -> Self {
        digits.bytes().fold(Self::default(), |big, digit| big.times_plus(10, (digit - b'0').into()))
    }

    fn scaled(self, base: u32, power: i32) -> Self {
        (0..power).fold(self, |big, _| big.times_plus(base, 0))
    }

    fn compare(&self, other: &Self) -> Ordering {
        let by_limbs = || self.0.iter().rev().cmp(other.0.iter().rev());
        self.0.len().cmp(&other.0.len()).then_with(by_limbs)
    }
}

/// With their powers of 2 and of 10.
const SUFFIXES: [(&str, i32, i32); 16] = [
    ("Ki", 10, 0),
    ("Mi", 20, 0),
    ("Gi", 30, 0),
    ("Ti", 40, 0),
    ("Pi", 50, 0),
    ("Ei", 60, 0),
    ("n", 0, -9),
    ("u", 0, -6),
    ("m", 0, -3),
    ("", 0, 0),
    ("k", 0, 3),
    ("M", 0, 6),
    ("G", 0, 9),
    ("T", 0, 12),
    ("P", 0, 15),
    ("E", 0, 18),
];

fn digits(rng: &mut fastrand::Rng) -> String {
    let longest = [3, 12, 30][rng.usize(..3)];
    let alphabet: &[u8] = [&b"0123456789"[..], b"0009", b"9"][rng.usize(..3)];
    (0..rng.usize(..=longest)).map(|_| char::from(alphabet[rng.usize(..alphabet.len())])).collect()
}

#[test]
fn every_spelling_gives_the_least_whole_number_of_bytes_that_holds_it() {
    let mut rng = fastrand::Rng::with_seed(1790);
    let mut too_large = 0;
    for _ in 0..10_000 {
        let (whole, fraction) = (digits(&mut rng) + "1", digits(&mut rng));
        let exponent = rng.i32(-30..30);
        let scientific = format!("{}{exponent}", ['e', 'E'][rng.usize(..2)]);
        let (suffix, twos, tens) =
            *SUFFIXES.get(rng.usize(..20)).unwrap_or(&(&scientific, 0, exponent));
        let point = if fraction.is_empty() && rng.bool() { "" } else { "." };
        let text = format!("{whole}{point}{fraction}{suffix}");

        let tens = tens - fraction.len() as i32;
        let exact = Big::of(&(whole + &fraction)).scaled(2, twos).scaled(10, tens);
        let holds =
            |bytes: u64| Big::of(&bytes.to_string()).scaled(10, -tens).compare(&exact).is_ge();
        match text.parse().expect(&text) {
            Bytes::TOO_LARGE => {
                assert!(!holds(i64::MAX as u64), "{text}");
                too_large += 1;
            }
            Bytes(bytes) => {
                assert!(bytes <= i64::MAX as u64 && holds(bytes) && !holds(bytes - 1), "{text}");
            }
        }
    }
    assert!((1000..9000).contains(&too_large), "both sides of the limit are tried");
}

#[test]
fn known_spellings() {
    for (text, bytes) in [
        ("1.5Gi", 1_610_612_736),
        ("1.5G", 1_500_000_000),
        ("1e9", 1_000_000_000),
        ("+1E+3", 1000),
        ("1500m", 2),
        (".5Ki", 512),
        ("0", 0),
        ("0.0e2000000000", 0),
        ("1e-2147483648", 1),
        ("9223372036854775807", i64::MAX as u64),
        ("9223372036854775807.1", u64::MAX),
        ("8Ei", u64::MAX),
        ("1e2147483647", u64::MAX),
    ] {
        assert_eq!(text.parse(), Ok(Bytes(bytes)), "{text}");
    }
}

#[test]
fn what_is_no_size_is_refused() {
    for text in
        ["", ".", "Gi", "-1", "1K", "1gi", "1 Gi", " 1", "1.2.3", "1e", "1e1.5", "1Gi1", "٣"]
    {
        assert!(text.parse::<Bytes>().is_err(), "{text:?}");
    }
}

#[test]
fn a_size_prints_with_the_largest_exact_binary_suffix_and_reads_back() {
    for (bytes, text) in [(0, "0"), (1000, "1000"), (3 << 29, "1536Mi"), (1 << 62, "4Ei")] {
        assert_eq!(Bytes(bytes).to_string(), text);
    }
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let bytes = Bytes(rng.u64(..) << rng.u32(..64) >> 1);
        assert_eq!(bytes.to_string().parse(), Ok(bytes));
    }
    assert_eq!(["1Gi", "1G"].map(Notation::of), [Notation::Binary, Notation::Decimal]);
}

#[test]
fn the_wire_carries_only_what_fits_int64() {
    assert_eq!((Bytes::TOO_LARGE.to_wire(), Bytes(5).to_wire()), (None, Some(5)));
    assert_eq!(Bytes::from_wire(-1), Bytes(0));
}
