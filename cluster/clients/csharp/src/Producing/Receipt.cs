using Barelog.Client.Producing;

namespace Barelog.Client;

/// <summary>The claim to one record's outcome. It may be asked any number of times, or never.</summary>
public readonly struct Receipt
{
    private readonly Outcome? _outcome;
    private readonly int _index;

    internal Receipt(Outcome outcome, int index) => (_outcome, _index) = (outcome, index);

    /// <summary>Whether the record has its outcome. A producer's records get theirs in order.</summary>
    public bool IsCompleted
    {
        get
        {
            var index = _index;
            return Outcome.TryFind(ref index, out _);
        }
    }

    private Outcome Outcome => _outcome ?? throw new InvalidOperationException("The receipt is empty. Get one from Producer.SendAsync.");

    /// <summary>Gives the record's offset once a quorum has the record durably.</summary>
    /// <param name="cancellationToken">Ends the wait. The record is sent all the same.</param>
    /// <exception cref="BarelogException">The record is not stored, or its outcome is unknown.</exception>
    public ValueTask<long> GetOffsetAsync(CancellationToken cancellationToken = default)
    {
        var index = _index;
        return !Outcome.TryFind(ref index, out var part) ? WaitAsync(new Receipt(part, index), cancellationToken)
            : part.Error is { } error ? ValueTask.FromException<long>(error.Copy())
            : new(part.FirstOffset + index);
    }

    private static async ValueTask<long> WaitAsync(Receipt receipt, CancellationToken cancellationToken)
    {
        await receipt.Outcome.Task.WaitAsync(cancellationToken).ConfigureAwait(false);
        return await receipt.GetOffsetAsync(cancellationToken).ConfigureAwait(false);
    }
}
