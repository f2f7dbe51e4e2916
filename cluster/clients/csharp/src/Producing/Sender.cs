using Barelog.Client.Routing;
using Barelog.Client.Sessions;
using Barelog.Client.Transport;
using Barelog.Client.Wire;

namespace Barelog.Client.Producing;

/// <summary>Takes a producer's batches to the primary, under an ordered session.</summary>
/// <remarks>
/// The oldest batch is an ordinary call, with all its retries. Once that is stored, the others follow it with one
/// attempt each and without waiting. If one of those fails, it is the oldest, and all begins again.
/// </remarks>
internal sealed class Sender(Target target, TimeSpan timeLimit, BatchBuffer buffer)
{
    /// <summary>No further batch is sent while so many bytes await their answers.</summary>
    private const int WindowBytes = 16 << 20;

    /// <summary>The batches that have no outcome yet, oldest first.</summary>
    private readonly List<Batch> _pending = [];

    /// <summary>Its last number is that of the batch before the oldest.</summary>
    private Session? _session;

    /// <summary>The largest batch that the server is not known to refuse.</summary>
    private int _sizeLimit = int.MaxValue;

    /// <summary>Ends once every record has an outcome, and no more can come. It does not throw.</summary>
    public async Task RunAsync()
    {
        try
        {
            while (_pending.Count > 0 || !buffer.IsDrained)
            {
                if (_pending.Count > 0)
                {
                    await PipelineAsync(await StoreOldestAsync().ConfigureAwait(false)).ConfigureAwait(false);
                }
                else if (!TryAdmit(out var change) && !buffer.IsDrained)
                {
                    await change.ConfigureAwait(false);
                }
            }
        }
        catch (Exception error)
        {
            // Whatever went wrong, no receipt may be left waiting.
            Fail(error as BarelogException
                ?? new BarelogException(BarelogErrorKind.Other, error.Message, error).WithOutcome(_pending is [{ IsInDoubt: true }, ..]));
        }

        await EndSessionAsync().ConfigureAwait(false);
    }

    private async Task<Session> StoreOldestAsync()
    {
        var deadline = new Deadline(timeLimit);
        var backoff = new Backoff(deadline);
        while (true)
        {
            var session = _session ??=
                await Session.OpenAsync(target, isOrdered: true, takeIdle: null, deadline, CancellationToken.None).ConfigureAwait(false);
            var oldest = _pending[0];
            var wasInDoubt = oldest.IsInDoubt;
            try
            {
                oldest.IsInDoubt = true;
                var offset = await target.AskAsync(CallFor(session, 0), Answers.Offset, deadline, CancellationToken.None).ConfigureAwait(false);
                CompleteOldest(session, offset);
                return session;
            }
            catch (BarelogException error)
            {
                if (wasInDoubt || error.IsOutcomeUnknown)
                {
                    throw error.WithOutcome(isUnknown: true);
                }

                // The session stores no later batch without this one, so another session may take them all.
                _pending.ForEach(batch => batch.IsInDoubt = false);
                if (error.Kind is BarelogErrorKind.TooLarge && oldest.Count > 1)
                {
                    SplitPending(oldest.Size / 2);
                    await EndSessionAsync().ConfigureAwait(false);
                }
                else if (Session.IsLostWith(error) && await backoff.PauseAsync(CancellationToken.None).ConfigureAwait(false))
                {
                    _session = null;
                }
                else
                {
                    throw;
                }
            }
        }
    }

    /// <summary>Keeps the window full, until an attempt fails or the last batch is stored.</summary>
    private async Task PipelineAsync(Session session)
    {
        using var abandon = new CancellationTokenSource();
        var attempts = new Queue<Task<long?>>();
        var bytes = 0L;
        while (_pending.Count > 0 || !buffer.IsDrained)
        {
            attempts.TryPeek(out var oldest);
            var hasRoom = attempts.Count < session.Window && bytes < WindowBytes;
            if (oldest is not null && (oldest.IsCompleted || !hasRoom))
            {
                if (await attempts.Dequeue().ConfigureAwait(false) is not { } offset)
                {
                    // Only an attempt that has ended has settled its batch's doubt, and is done with its array.
                    await abandon.CancelAsync().ConfigureAwait(false);
                    await Task.WhenAll(attempts).ConfigureAwait(false);
                    return;
                }

                bytes -= _pending[0].Size;
                CompleteOldest(session, offset);
            }
            else if (attempts.Count < _pending.Count)
            {
                var batch = _pending[attempts.Count];
                bytes += batch.Size;
                attempts.Enqueue(AttemptAsync(batch, CallFor(session, attempts.Count), abandon.Token));
            }
            else if (!TryAdmit(out var change) && (oldest is not null || !buffer.IsDrained))
            {
                await (oldest is null ? change : Task.WhenAny(oldest, change)).ConfigureAwait(false);
            }
        }
    }

    /// <summary>Gives the batch's offset, or <see langword="null"/> if it must be sent again.</summary>
    private async Task<long?> AttemptAsync(Batch batch, Call call, CancellationToken cancellationToken)
    {
        var wasInDoubt = batch.IsInDoubt;
        batch.IsInDoubt = true;
        var reply = await target.SendOnceAsync(call, new Deadline(timeLimit), cancellationToken).ConfigureAwait(false);
        batch.IsInDoubt = wasInDoubt || reply.IsSuccess || Verdict.On(reply).IsDoubtful;
        try
        {
            return reply.IsSuccess ? call.ReadAnswer(reply.Body, Answers.Offset) : null;
        }
        catch (BarelogException)
        {
            return null;
        }
    }

    /// <summary>Without a batch's framing, one record may be as large as the server's limit.</summary>
    private Call CallFor(Session session, int place)
    {
        var batch = _pending[place];
        var call = batch.Count == 1 ? target.AppendRecord(batch.Body[RecordCodec.LengthBytes..]) : target.AppendBatch(batch.Body);
        return call with { Session = (session.Id, session.LastNumber + 1 + place) };
    }

    private bool TryAdmit(out Task change)
    {
        if (buffer.TryTake(lingers: _pending.Count > 0, out change) is not { } batch)
        {
            return false;
        }

        Admit(batch);
        return true;
    }

    private void Admit(Batch batch)
    {
        while (batch.SplitOff(_sizeLimit) is { } head)
        {
            _pending.Add(head);
        }

        _pending.Add(batch);
    }

    private void SplitPending(int sizeLimit)
    {
        var batches = _pending.ToList();
        _pending.Clear();
        _sizeLimit = sizeLimit;
        batches.ForEach(Admit);
    }

    private void CompleteOldest(Session session, long offset)
    {
        var oldest = _pending[0];
        _pending.RemoveAt(0);
        session.LastNumber++;
        oldest.Store(offset);
        buffer.Release(oldest.Size);
    }

    private void Fail(BarelogException errorOfOldest)
    {
        _pending.AddRange(buffer.Fail(errorOfOldest));
        foreach (var batch in _pending)
        {
            batch.Outcome.Fail(batch == _pending[0] ? errorOfOldest : errorOfOldest.ForLaterRecord(batch.IsInDoubt));
        }

        _pending.Clear();
    }

    private Task EndSessionAsync()
    {
        var ending = _session?.EndAsync(Session.EndingDeadline(timeLimit));
        _session = null;
        return ending ?? Task.CompletedTask;
    }
}
