namespace Barelog.Client;

/// <summary>A call's failure. Look at <see cref="IsOutcomeUnknown"/> before you make a write again.</summary>
public sealed class BarelogException : Exception
{
    internal BarelogException(BarelogErrorKind kind, string message, Exception? cause = null)
        : base(message, cause) => Kind = kind;

    /// <summary>Why the call failed.</summary>
    public BarelogErrorKind Kind { get; }

    /// <summary>
    /// Whether the write may have taken effect, or may yet. If not, it is <i>not stored</i>, and it is safe to make
    /// it again. It is never true of a read.
    /// </summary>
    public bool IsOutcomeUnknown { get; private init; }

    /// <summary>The partition's next offset, after a wrong offset or one that is out of range.</summary>
    public long? NextOffset { get; internal init; }

    /// <summary>The first offset that is kept, after a read of a trimmed record.</summary>
    public long? FirstOffset { get; internal init; }

    /// <summary>The consumer's position, if it has one and another was expected.</summary>
    public long? Position { get; internal init; }

    /// <summary>The offset to read on from, if every copy of a damaged record is lost.</summary>
    public long? LostUntil { get; internal init; }

    /// <inheritdoc/>
    public override string Message => IsOutcomeUnknown ? $"{base.Message} (The write may have taken effect.)" : base.Message;

    /// <summary>It is always a copy, so that no two threads throw one object.</summary>
    internal BarelogException WithOutcome(bool isUnknown) => new(Kind, base.Message, InnerException)
    {
        IsOutcomeUnknown = isUnknown,
        NextOffset = NextOffset,
        FirstOffset = FirstOffset,
        Position = Position,
        LostUntil = LostUntil,
    };

    internal BarelogException Copy() => WithOutcome(IsOutcomeUnknown);

    /// <summary>The failure of a producer's record that follows the one with this failure.</summary>
    internal BarelogException ForLaterRecord(bool isUnknown) =>
        new(Kind, $"An earlier record has failed, which ends the producer: {base.Message}") { IsOutcomeUnknown = isUnknown };
}
