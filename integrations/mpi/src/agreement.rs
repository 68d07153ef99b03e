//! Ranks tell each other what they are about to do, since MPI would hang or mix up bytes if they differed.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};

use kernmill::{Error, ErrorKind, Result};
use mpi::datatype::PartitionMut;
use mpi::request::{WaitGuard, scope};
use mpi::topology::{Process, SimpleCommunicator};
use mpi::traits::*;

/// The tags of what a rank will send, of what it expects, and of the bytes.
const OFFER: i32 = 0;
const WISH: i32 = 1;
pub const BYTES: i32 = 2;

/// Starts the statement of a rank that has an error. That of a rank which has left is empty.
const FAILED: &str = "failed: ";

/// What a rank will do, a line to each fact, or why it cannot.
pub type Intent = Result<String>;

fn statement(intent: &Intent) -> String {
    intent.clone().unwrap_or_else(|error| format!("{FAILED}{error}"))
}

fn has_left(rank: usize) -> Error {
    Error::new(ErrorKind::Closed, format!("rank {rank} has left the group"))
}

/// Whether two ranks, each with its statement, can go on.
fn compare(mut pair: [(usize, &str); 2]) -> Result<()> {
    pair.sort();
    for (rank, statement) in pair {
        if statement.is_empty() {
            return Err(has_left(rank));
        } else if let Some(reason) = statement.strip_prefix(FAILED) {
            return Err(Error::other(format!("rank {rank} could not take part: {reason}")));
        }
    }
    let [(first, a), (second, b)] = pair;
    match a.lines().zip(b.lines()).find(|(a, b)| a != b) {
        None => Ok(()),
        Some((a, b)) => {
            let message =
                format!("the ranks must agree, but rank {first} has {a}, and rank {second} has {b}");
            Err(Error::new(ErrorKind::InvalidArgument, message))
        }
    }
}

pub struct Channel {
    pub communicator: SimpleCommunicator,
    /// A rank whose leaving a collective call has met. There can be no more of those.
    absent: Cell<Option<usize>>,
    /// The ranks and tags whose last message has come.
    ended: RefCell<HashSet<(usize, i32)>>,
}

impl Channel {
    pub fn new(communicator: SimpleCommunicator) -> Self {
        Self { communicator, absent: Cell::default(), ended: RefCell::default() }
    }

    pub fn peer(&self, rank: usize) -> Process<'_> {
        self.communicator.process_at_rank(rank as i32)
    }

    /// Every rank's digest and length, which are zeros if it has left. `meanwhile` runs as they travel.
    fn poll(&self, own: [u64; 2], meanwhile: impl FnOnce()) -> Vec<[u64; 2]> {
        let mut all = vec![[0; 2]; self.communicator.size() as usize];
        scope(|scope| {
            let request =
                self.communicator.immediate_all_gather_into(scope, &own[..], all.as_flattened_mut());
            let _done = WaitGuard::from(request);
            meanwhile();
        });
        all
    }

    /// Either every rank gets `Ok`, or none does.
    pub fn among_all(&self, intent: Intent) -> Result<()> {
        self.absent.get().map_or(Ok(()), |rank| Err(has_left(rank)))?;
        let text = statement(&intent);
        let mut digest = DefaultHasher::new();
        digest.write(text.as_bytes());
        let all = self.poll([digest.finish(), text.len() as u64], || {});
        if let Some(rank) = all.iter().position(|&[_, len]| len == 0) {
            self.absent.set(Some(rank));
            return intent.and(Err(has_left(rank)));
        }
        let Some(other) = all.iter().position(|own| *own != all[0]) else { return intent.map(drop) };
        let lens = Vec::from_iter(all.iter().map(|&[_, len]| len as i32));
        let starts = Vec::from_iter(lens.iter().scan(0, |end, len| Some(std::mem::replace(end, *end + len))));
        let mut texts = vec![0u8; lens.iter().sum::<i32>() as usize];
        let mut parts = PartitionMut::new(&mut texts[..], &lens[..], &starts[..]);
        self.communicator.all_gather_varcount_into(text.as_bytes(), &mut parts);
        let of =
            |rank: usize| String::from_utf8_lossy(&texts[starts[rank] as usize..][..lens[rank] as usize]);
        intent.and_then(|_| (other..all.len()).try_for_each(|rank| compare([(0, &of(0)), (rank, &of(rank))])))
    }

    fn hear(&self, rank: usize, tag: i32) -> String {
        let mut text = vec![];
        if !self.ended.borrow().contains(&(rank, tag)) {
            text = self.peer(rank).receive_vec_with_tag(tag).0;
        }
        self.ended.borrow_mut().extend(text.is_empty().then_some((rank, tag)));
        String::from_utf8_lossy(&text).into()
    }

    /// With the rank that is sent to, and with the one that is received from. Both ends of each come out alike.
    pub fn with_peers(&self, [to, from]: [Option<(usize, Intent)>; 2]) -> [Result<()>; 2] {
        let sides = [(to, OFFER, WISH), (from, WISH, OFFER)].map(|(side, says, hears)| {
            side.map(|(rank, intent)| (rank, statement(&intent), intent, says, hears))
        });
        scope(|scope| {
            let _sent = Vec::from_iter(sides.iter().flatten().map(|(rank, text, _, says, _)| {
                WaitGuard::from(self.peer(*rank).immediate_send_with_tag(scope, text.as_bytes(), *says))
            }));
            sides.each_ref().map(|side| {
                let Some((rank, text, intent, _, hears)) = side else { return Ok(()) };
                let heard = self.hear(*rank, *hears);
                intent
                    .clone()
                    .and_then(|_| compare([(self.communicator.rank() as usize, text), (*rank, &heard)]))
            })
        })
    }
}

/// Says goodbye wherever another rank may be waiting, and listens until all have said it too.
impl Drop for Channel {
    fn drop(&mut self) {
        let ways = (0..self.communicator.size() as usize).flat_map(|rank| [(rank, OFFER), (rank, WISH)]);
        let mut open = Vec::from_iter(ways.clone().filter(|way| !self.ended.borrow().contains(way))).len();
        scope(|scope| {
            let nothing: &[u8] = &[];
            let _sent = Vec::from_iter(ways.map(|(rank, tag)| {
                WaitGuard::from(self.peer(rank).immediate_send_with_tag(scope, nothing, tag))
            }));
            let mut listen = || {
                while open > 0 {
                    open -= usize::from(self.communicator.any_process().receive_vec::<u8>().0.is_empty());
                }
            };
            if self.absent.get().is_some() { listen() } else { drop(self.poll([0; 2], listen)) }
        });
    }
}
