using System.Collections.Concurrent;
using System.Diagnostics.CodeAnalysis;
using Barelog.Client.Routing;
using Barelog.Client.Transport;
using Barelog.Client.Wire;

namespace Barelog.Client.Sessions;

/// <summary>Sends each append to one partition under a session, so that a retry stores nothing twice.</summary>
[SuppressMessage("Design", "CA1001", Justification = "A semaphore holds nothing to dispose unless its wait handle is used.")]
internal sealed class SessionPool(Target target)
{
    private const int MaxSessions = 256;

    private readonly SemaphoreSlim _permits = new(MaxSessions);

    // It is a stack, so that a server displaces the sessions that a burst has left over.
    private readonly ConcurrentStack<Session> _idle = new();

    public Target Target => target;

    public Session? TakeIdle() => _idle.TryPop(out var session) ? session : null;

    /// <summary>Returns the offset of the first record.</summary>
    public async Task<long> AppendAsync(Call call, Deadline deadline, CancellationToken cancellationToken)
    {
        try
        {
            if (!await _permits.WaitAsync(deadline.Remaining, cancellationToken).ConfigureAwait(false))
            {
                throw new BarelogException(
                    BarelogErrorKind.Busy, "The partition's other appends took up the deadline. Make fewer at once, or use a producer.");
            }

            try
            {
                return await StoreAsync(call, deadline, cancellationToken).ConfigureAwait(false);
            }
            finally
            {
                _permits.Release();
            }
        }
        catch (OperationCanceledException error) when (error is not WriteCanceledException)
        {
            // It was still waiting for a session.
            throw new WriteCanceledException(isOutcomeUnknown: false, cancellationToken);
        }
    }

    /// <summary>The router retries under one number. This takes another only for an append that is certainly not stored.</summary>
    private async Task<long> StoreAsync(Call call, Deadline deadline, CancellationToken cancellationToken)
    {
        var backoff = new Backoff(deadline);

        // After a deletion all idle sessions are gone, and to try each in turn would take up the deadline.
        for (var session = TakeIdle(); ;)
        {
            session ??= await Session.OpenAsync(target, isOrdered: false, TakeIdle, deadline, cancellationToken).ConfigureAwait(false);
            try
            {
                // The number is spent before anything is sent, so a canceled append never lends its answer to the next.
                var numbered = call with { Session = (session.Id, ++session.LastNumber) };
                return await target.AskAsync(numbered, Answers.Offset, deadline, cancellationToken).ConfigureAwait(false);
            }
            catch (BarelogException error) when (Session.IsLostWith(error))
            {
                session = null;
                if (error.IsOutcomeUnknown || !await backoff.PauseAsync(cancellationToken).ConfigureAwait(false))
                {
                    throw;
                }
            }
            finally
            {
                if (session is not null)
                {
                    _idle.Push(session);
                }
            }
        }
    }
}
