using Barelog.Client.Transport;

namespace Barelog.Client.Routing;

/// <summary>What the failed attempts of one call add up to.</summary>
internal sealed class Attempts(Call call)
{
    private Dictionary<Node, BarelogException>? _latest;
    private bool _isInDoubt;

    public int Timeouts { get; private set; }

    /// <summary>Whether another pass is of no use.</summary>
    public bool IsHopeless => Cause is BarelogErrorKind.Tls || (Cause is BarelogErrorKind.Busy && call.Replay is Replay.OpensSession);

    private Dictionary<Node, BarelogException> Latest => _latest ??= [];

    private BarelogErrorKind Cause =>
        Latest.Values.All(error => error.Kind is BarelogErrorKind.Tls) ? BarelogErrorKind.Tls
        : Latest.Values.Any(error => error.Kind is BarelogErrorKind.Busy) ? BarelogErrorKind.Busy
        : Latest.Values.All(error => error.Kind is BarelogErrorKind.Unreachable or BarelogErrorKind.Tls) ? BarelogErrorKind.Unreachable
        : BarelogErrorKind.Unavailable;

    public Verdict Judge(Node node, Reply reply)
    {
        var verdict = Verdict.On(reply);
        Latest[node] = verdict.Error;
        Timeouts += reply.Fate is Fate.TimedOut ? 1 : 0;
        _isInDoubt |= verdict.IsDoubtful;
        return verdict.IsDoubtful && call.Replay is Replay.Never ? verdict with { IsFinal = true } : verdict;
    }

    public void ThrowIfCanceled(CancellationToken cancellationToken)
    {
        if (cancellationToken.IsCancellationRequested && call.IsWrite)
        {
            throw new WriteCanceledException(_isInDoubt, cancellationToken);
        }

        cancellationToken.ThrowIfCancellationRequested();
    }

    /// <summary>A session repeats its first answer, so a wrong offset shows that no attempt was stored.</summary>
    public BarelogException Fail(BarelogException error) =>
        error.WithOutcome(_isInDoubt && call.IsWrite && !(error.Kind is BarelogErrorKind.WrongOffset && call.Session is not null));

    public BarelogException GiveUp()
    {
        var summary = Cause switch
        {
            BarelogErrorKind.Tls => "TLS failed with every node.",
            BarelogErrorKind.Busy => "The cluster is too busy. Try again later.",
            BarelogErrorKind.Unreachable => "No node can be reached. Check the roster, and that the nodes run.",
            _ => "No primary answered in time. Check the cluster's health, or allow a longer deadline.",
        };
        return Fail(new(Cause, summary + string.Concat(Latest.Select(failure => $" [{failure.Key.Address}: {failure.Value.Message}]"))));
    }
}
