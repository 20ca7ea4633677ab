//! What an operator does to its arguments, where its results do not show it.

/// An operator, with the arguments that are not tensors.
pub struct Signature<'a> {
    pub name: &'a str,
    pub arguments: usize,
    /// The first few arguments, as words.
    pub words: &'a [usize],
}

impl Signature<'_> {
    fn is_in_place(&self) -> bool {
        // `x >>= n` is `__irshift__`, and `x >> n` is `__rshift__`.
        self.name.ends_with('_')
            && (!self.name.ends_with("__") || self.name.contains("::__i"))
    }

    pub fn is_collective(&self) -> bool {
        self.name.starts_with("c10d::")
    }

    /// Some ranks write its tensors, and others only read them.
    pub fn has_root(&self) -> bool {
        ["c10d::broadcast_", "c10d::reduce_"].contains(&self.name)
    }

    /// Whether it reaches its first argument through indices.
    pub fn is_indexed(&self) -> bool {
        let has = |word: &&str| {
            self.name
                .match_indices(word)
                .any(|(at, _)| self.name[..at].ends_with([':', '_']))
        };
        self.name.starts_with("aten::")
            && !self.name.contains("backward")
            && [
                "index",
                "gather",
                "scatter",
                "embedding",
                "take",
                "put_",
                "masked_fill",
            ]
            .iter()
            .any(has)
    }

    /// Batch norm's schemas do not say that training changes the running statistics.
    fn updates_statistics(&self) -> bool {
        let is_training = self.words.get(5).is_some_and(|flag| flag & 0xff != 0);
        match self.name.trim_start_matches("aten::") {
            "native_batch_norm" | "cudnn_batch_norm" | "_native_batch_norm_legit" => {
                self.arguments >= 8 && is_training
            }
            name => {
                name == "_batch_norm_with_update"
                    || name.starts_with("batch_norm_gather_stats")
            }
        }
    }

    pub fn writes(&self, index: usize, results: usize) -> bool {
        let has = |word| self.name.contains(word);
        match (self.is_in_place(), index) {
            (true, 0) => true,
            // An optimiser's state, and a gradient scaler's.
            (true, 1) => has("::_amp_"),
            (true, 2) => has("::_fused_"),
            (true, 3 | 4) => has("::_fused_adam"),
            (true, _) => false,
            (false, 3 | 4) if self.updates_statistics() => true,
            // An `out=` that is a list.
            (false, _) => {
                results == 0
                    && index + 1 == self.arguments
                    && (has("_copy") || has("_foreach"))
            }
        }
    }
}
