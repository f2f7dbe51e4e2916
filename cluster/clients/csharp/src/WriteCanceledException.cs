namespace Barelog.Client;

/// <summary>The cancellation of a write, which says whether the write may take effect all the same.</summary>
public sealed class WriteCanceledException : OperationCanceledException
{
    internal WriteCanceledException(bool isOutcomeUnknown, CancellationToken cancellationToken)
        : base(
            isOutcomeUnknown ? "The write was canceled, and may have taken effect." : "The write was canceled, and is not stored.",
            cancellationToken) => IsOutcomeUnknown = isOutcomeUnknown;

    /// <inheritdoc cref="BarelogException.IsOutcomeUnknown"/>
    public bool IsOutcomeUnknown { get; }
}
