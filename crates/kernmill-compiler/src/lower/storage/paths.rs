//! A control-flow graph of the kernel, drawn as it is lowered. Its only use is to check closures' [loans](super::loans).

#[derive(Clone, Copy, Default)]
pub struct FlowPoint(pub(super) usize);

#[derive(Default)]
pub struct Paths {
    edges: Vec<[FlowPoint; 2]>,
    newest: FlowPoint,
    /// Where the code that is being lowered is.
    here: FlowPoint,
}

impl Paths {
    pub fn here(&self) -> FlowPoint {
        self.here
    }

    /// A point that nothing leads to yet.
    pub fn point(&mut self) -> FlowPoint {
        self.newest.0 += 1;
        self.newest
    }

    /// Moves on to a new point.
    pub fn advance(&mut self) -> FlowPoint {
        let next = self.point();
        self.edges.push([self.here, next]);
        self.here = next;
        next
    }

    /// Goes on from `point`, and returns where it was.
    pub fn resume(&mut self, point: FlowPoint) -> FlowPoint {
        std::mem::replace(&mut self.here, point)
    }

    /// What follows is reached from `other` too.
    pub fn merge(&mut self, other: FlowPoint) {
        let next = self.advance();
        self.edges.push([other, next]);
    }

    /// Nothing follows from here.
    pub fn end(&mut self) {
        self.here = self.point();
    }

    /// Only `target` follows from here.
    pub fn jump(&mut self, target: FlowPoint) {
        self.edges.push([self.here, target]);
        self.end();
    }

    /// For each point, those that it leads to.
    pub(super) fn successors(&self) -> Vec<Vec<FlowPoint>> {
        let mut successors = vec![vec![]; self.newest.0 + 1];
        for &[from, to] in &self.edges {
            successors[from.0].push(to);
        }
        successors
    }
}
