//! Each operation, on bytes. All that can fail on one rank alone comes before the ranks agree.

use kernmill::{Error, ErrorKind, Result};
use mpi::request::{WaitGuard, scope};
use mpi::traits::*;

use crate::agreement::{BYTES, Intent};
use crate::cargo::{Incoming, Outgoing, Sources, Targets, describe};
use crate::reduction::Reducer;
use crate::{Group, Reduction};

/// MPI counts in 32 bits.
const LONGEST: usize = 1 << 30;

fn intent<T>(prepared: &Result<T>, describe: impl FnOnce(&T) -> String) -> Intent {
    prepared.as_ref().map(describe).map_err(Clone::clone)
}

fn invalid<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::InvalidArgument, message))
}

impl Group {
    fn validate_rank(&self, rank: usize) -> Result<()> {
        if rank < self.size() {
            return Ok(());
        }
        invalid(format!("there is no rank {rank}: the group has {}, numbered from 0", self.size()))
    }

    fn spread(&self, bytes: &mut [u8], root: usize) {
        bytes.chunks_mut(LONGEST).for_each(|part| self.channel.peer(root).broadcast_into(part));
    }

    pub(crate) fn reduce_bytes(&self, targets: Targets, reduction: Reduction) -> Result<()> {
        let prepared = Incoming::new(targets, true, &self.spare).and_then(|own| {
            let reducers = own.targets.iter().map(|target| Reducer::new(target.element, reduction));
            Ok((reducers.collect::<Result<Vec<_>>>()?, own))
        });
        let say =
            |(_, own): &(_, Incoming)| format!("`all_reduce` by `{reduction:?}`\n{}", describe(&own.targets));
        self.channel.among_all(intent(&prepared, say))?;
        let (reducers, own) = prepared?;
        own.change(|k, bytes| reducers[k].run(&self.channel.communicator, bytes))
    }

    pub(crate) fn broadcast_bytes(&self, targets: Targets, root: usize) -> Result<()> {
        let own =
            self.validate_rank(root).and_then(|()| Incoming::new(targets, root == self.rank(), &self.spare));
        self.channel.among_all(intent(&own, |own| {
            format!("`broadcast` from rank {root}\n{}", describe(&own.targets))
        }))?;
        own?.change(|_, bytes| self.spread(bytes, root))
    }

    pub(crate) fn gather_bytes(&self, sources: Sources, targets: Targets) -> Result<()> {
        let prepared = Outgoing::new(&sources).and_then(|own| {
            let all = Incoming::new(targets, false, &self.spare)?;
            for (piece, target) in own.pieces.iter().zip(&all.targets) {
                if piece.len().checked_mul(self.size()) != Some(target.bytes.len()) {
                    let [each, len] =
                        [piece.len(), target.bytes.len()].map(|bytes| bytes / target.element.size().max(1));
                    let ranks = self.size();
                    return invalid(format!(
                        "all_gather: {ranks} ranks give {each} elements each, but the output has {len}"
                    ));
                }
            }
            Ok((own, all))
        });
        self.channel.among_all(intent(&prepared, |(own, _)| format!("`all_gather`\n{}", own.description)))?;
        let (own, all) = prepared?;
        all.change(|k, bytes| {
            let piece = &own.pieces[k][..];
            if bytes.len() <= LONGEST {
                return self.channel.communicator.all_gather_into(piece, bytes);
            }
            bytes[self.rank() * piece.len()..][..piece.len()].copy_from_slice(piece);
            bytes.chunks_mut(piece.len()).enumerate().for_each(|(rank, part)| self.spread(part, rank));
        })
    }

    pub(crate) fn swap_bytes(
        &self,
        sources: Sources,
        to: Option<usize>,
        targets: Targets,
        from: Option<usize>,
    ) -> Result<()> {
        let own = Some(self.rank());
        let is_half = (to == own) != (from == own);
        let mut sound = to.into_iter().chain(from).try_for_each(|rank| self.validate_rank(rank));
        if is_half {
            sound = invalid(format!(
                "rank {} would wait for itself: use `send_receive`, with it on both sides",
                self.rank()
            ));
        }
        let [to, from] =
            [to, from].map(|peer| peer.filter(|&rank| rank < self.size() && !(is_half && peer == own)));
        let nothing = Ok(vec![]);
        let outgoing =
            sound.clone().and_then(|()| Outgoing::new(if to.is_some() { &sources } else { &nothing }));
        let incoming = sound.clone().and_then(|()| Incoming::new(targets, false, &self.spare));
        let [sends, receives] = self.channel.with_peers([
            to.map(|rank| (rank, intent(&outgoing, |outgoing| outgoing.description.clone()))),
            from.map(|rank| (rank, intent(&incoming, |incoming| describe(&incoming.targets)))),
        ]);
        let received = scope(|scope| {
            let mut sent = vec![];
            if let (Ok(()), Ok(outgoing), Some(to)) = (&sends, &outgoing, to) {
                let parts = outgoing.pieces.iter().flat_map(|piece| piece.chunks(LONGEST));
                sent.extend(parts.map(|part| {
                    WaitGuard::from(self.channel.peer(to).immediate_send_with_tag(scope, part, BYTES))
                }));
            }
            let Some(from) = from.map(|rank| self.channel.peer(rank)) else { return Ok(()) };
            receives.and(incoming)?.change(|_, bytes| {
                bytes.chunks_mut(LONGEST).for_each(|part| _ = from.receive_into_with_tag(part, BYTES));
            })
        });
        sound.and(sends).and(received)
    }
}
