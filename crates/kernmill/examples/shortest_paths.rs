//! `shortest_paths [SIDE]` finds the distances from one corner of a grid of streets, and checks them by Dijkstra's
//! algorithm.
//!
//! Each round relaxes the edges of a *frontier*: the nodes whose distances the round before improved. Only the device
//! knows how many those are, so it sizes the launches itself, and the host waits only once in many rounds.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use kernmill::prelude::*;

const UNREACHED: u32 = u32::MAX;
/// It is even, so that each replay starts from the same one of the two frontiers.
const ROUNDS_PER_WAIT: usize = 32;

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Edge {
    to: u32,
    length: u32,
}

/// In compressed sparse rows.
#[derive(Arguments)]
struct Graph<'a> {
    starts: &'a [u32],
    edges: &'a [Edge],
}

#[device]
impl Graph<'_> {
    fn edges_from(&self, node: usize) -> &[Edge] {
        &self.edges[self.starts[node] as usize..self.starts[node + 1] as usize]
    }
}

/// The next frontier.
#[derive(Arguments)]
struct Queue<'a> {
    len: &'a [Atomic<u32>],
    nodes: &'a mut [u32],
    /// For each node of the graph: 1 if it is among `nodes`.
    is_queued: &'a [Atomic<u32>],
}

#[kernel]
fn dequeue(frontier: &[u32], is_queued: &mut [u32]) {
    is_queued[frontier[thread::index()] as usize] = 0;
}

#[kernel]
fn relax(graph: &Graph, frontier: &[u32], distances: &[Atomic<u32>], next: Queue) {
    let node = frontier[thread::index()] as usize;
    let distance = distances[node].load();
    for edge in graph.edges_from(node) {
        let to = edge.to as usize;
        let by_this_edge = distance + edge.length;
        if by_this_edge < distances[to].fetch_min(by_this_edge) && next.is_queued[to].swap(1) == 0 {
            next.nodes[next.len[0].fetch_add(1) as usize] = edge.to;
        }
    }
}

/// The starts and edges of a square grid, in which one street in ten is closed.
fn streets(side: usize) -> (Vec<u32>, Vec<Edge>) {
    let mut rng = Rng::new(7, 0);
    let mut starts = vec![0];
    let mut edges = vec![];
    for node in 0..side * side {
        for (right, down) in [(1, 0), (-1, 0), (0, 1), (0, -1)] {
            let column = (node % side).wrapping_add_signed(right);
            let row = (node / side).wrapping_add_signed(down);
            if column < side && row < side && (node == 0 || rng.next_f32() > 0.1) {
                edges.push(Edge { to: (row * side + column) as u32, length: 1 + rng.next_u32() % 100 });
            }
        }
        starts.push(edges.len() as u32);
    }
    (starts, edges)
}

fn dijkstra(graph: &Graph) -> Vec<u32> {
    let mut distances = vec![UNREACHED; graph.starts.len() - 1];
    let mut nearest = BinaryHeap::from([Reverse((0, 0))]);
    while let Some(Reverse((distance, node))) = nearest.pop() {
        if distances[node] == UNREACHED {
            distances[node] = distance;
            let reached = |edge: &Edge| Reverse((distance + edge.length, edge.to as usize));
            nearest.extend(graph.edges_from(node).iter().map(reached));
        }
    }
    distances
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Ok(side @ 1..=4096) = std::env::args().nth(1).map_or(Ok(500), |text| text.parse::<usize>()) else {
        return Err("usage: shortest_paths [SIDE], from 1 to 4096".into());
    };
    let nodes = side * side;
    let (starts, edges) = streets(side);
    let device = Device::best()?;
    let graph = GraphArguments { starts: &device.upload(&starts)?, edges: &device.upload(&edges)? };

    let mut distances = device.zeros::<u32>(nodes)?;
    distances.slice_mut(1..).fill(UNREACHED)?;
    let mut is_queued = device.zeros::<u32>(nodes)?;
    // A frontier is its length and then its nodes. The first has only node 0.
    let mut frontier = device.zeros::<u32>(1 + nodes)?;
    let mut next = device.zeros::<u32>(1 + nodes)?;
    frontier.slice_mut(..1).fill(1)?;

    let rounds = device.record(|| {
        for _ in 0..ROUNDS_PER_WAIT {
            let (len, members) = frontier.split_at_mut(1);
            let (mut next_len, mut next_members) = next.split_at_mut(1);
            next_len.fill(0)?;
            dequeue(&members, &mut is_queued).launch(Grid::indirect(&len))?;
            let queue =
                QueueArguments { len: &mut next_len, nodes: &mut next_members, is_queued: &mut is_queued };
            relax(graph, &members, &mut distances, queue).launch(Grid::indirect(&len))?;
            std::mem::swap(&mut frontier, &mut next);
        }
        Ok(())
    })?;
    let mut waits = 0;
    while frontier.slice(..1).read()? != [0] {
        rounds.launch()?;
        waits += 1;
    }

    let distances = distances.read()?;
    if distances != dijkstra(&Graph { starts: &starts, edges: &edges }) {
        return Err("Dijkstra's algorithm finds other distances".into());
    }
    let reached = distances.iter().filter(|&&distance| distance != UNREACHED);
    let farthest = reached.clone().max().unwrap_or(&0);
    println!("{} of {nodes} nodes are reached, and the farthest is {farthest} away", reached.count());
    println!("{} rounds ran on {device}, and Dijkstra's algorithm agrees", waits * ROUNDS_PER_WAIT);
    Ok(())
}
