//! Tag matching: the bodies of tagged messages, and of the commands that post and cancel receives.

constants! {
    /// Where a tagged message, a `Post` and a `Cancel` have their 64-bit tag. The word before it is
    /// the sender's own in a message, and the `Wanted` in a command.
    TAG_AT: usize = 8;
    /// The shortest body of a `Tagged` message.
    TAGGED_BYTES: usize = 16;
    /// Where an `Offer` has the `Target` of its data.
    OFFER_TARGET_AT: usize = 16;
    /// Where it has its `OfferTerms`.
    OFFER_TERMS_AT: usize = 24;
    /// The shortest body of an `Offer`.
    OFFER_BYTES: usize = 32;
    /// Where a `Post` or `Cancel` has its `Wanted`.
    WANTED_AT: usize = 0;
    /// Where it has the bits of the tag to ignore.
    IGNORE_AT: usize = 16;
    /// Where a `Post` has its `Landing`. The buffer's `Source` is at `LOCAL_AT`.
    LANDING_AT: usize = 24;
    /// Places for receives on a card.
    RECEIVES: usize = 2048;
    /// The most that one context can hold.
    CONTEXT_RECEIVES: usize = 1024;
    /// How many of a card's receives can be wild.
    WILD_RECEIVES: usize = 64;
    /// The wild places that are kept for contexts that hold none, while another user's context is on.
    SPARE_WILD_RECEIVES: usize = 16;
    /// The highest tickets of each context are the card's own, for the gets that it issues.
    CARD_TICKETS: usize = 16;
    /// The width of a context's count of unexpected messages.
    UNEXPECTED_BITS: u32 = 24;
}

layouts! {
    /// Whose message a receive wants.
    Wanted: 64 bits in u64 {
        /// The sending node.
        node: u16 = 0..10,
        /// The sending context.
        context: u8 = 16..22,
        /// Any sender will do. The two fields above are then zero.
        any_source: bool = 23..24,
        /// The host's name for the receive.
        receive: u16 = 24..40,
        /// `Post`: how many `Unexpected` slots the host has dealt with since the context was switched on.
        seen: u32 = 40..64,
    }

    /// The room in a receive's buffer.
    Landing: 64 bits in u64 {
        /// The most bytes to fetch. Zero if the card is only to match.
        bytes: u32 = 0..32,
    }

    /// What it takes to get an offer's data.
    OfferTerms: 64 bits in u64 {
        /// Its length.
        bytes: u32 = 0..32,
        /// The key of the sender's context.
        key: u32 = 32..64,
    }
}
