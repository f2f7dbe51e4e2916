using Barelog.Client.Routing;
using Barelog.Client.Transport;
using Barelog.Client.Wire;

namespace Barelog.Client.Consuming;

/// <summary>What a consumer with a name knows of its position in the cluster.</summary>
internal sealed class StoredPosition(Target target, string path, long? confirmed, TimeSpan timeLimit)
{
    /// <summary>The positions that it has sent since the confirmed one, and that may be stored.</summary>
    private readonly HashSet<long> _doubtful = [];

    public async Task AdvanceAsync(long position, CancellationToken cancellationToken)
    {
        var deadline = target.Router.Begin(timeLimit);
        while (confirmed != position)
        {
            try
            {
                // Positions only rise, so the condition refuses a copy that comes late.
                var call = target.CompareAndSetPosition(path, confirmed, position) with { Replay = Replay.Guarded };
                await target.AskAsync(call, Answers.Done, deadline, cancellationToken).ConfigureAwait(false);
                confirmed = position;
            }
            catch (WriteCanceledException canceled) when (canceled.IsOutcomeUnknown)
            {
                _doubtful.Add(position);
                throw;
            }
            catch (BarelogException error)
            {
                if (error.IsOutcomeUnknown)
                {
                    _doubtful.Add(position);
                }

                if (error is not { Kind: BarelogErrorKind.WrongPosition, Position: { } found } || !_doubtful.Contains(found))
                {
                    throw;
                }

                confirmed = found;
            }

            _doubtful.RemoveWhere(sent => sent <= confirmed);
        }
    }
}
