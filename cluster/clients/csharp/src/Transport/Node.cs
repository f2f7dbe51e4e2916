using System.Security.Authentication;

namespace Barelog.Client.Transport;

/// <summary>One node of the roster, and the one connect that its callers share.</summary>
internal sealed class Node(Address address, Settings settings) : IAsyncDisposable
{
    private readonly object _lock = new();
    private readonly CancellationTokenSource _disposal = new();

    /// <summary>Connections that were replaced, and may still have open requests.</summary>
    private readonly List<Connection> _retired = [];
    private Task<Dial>? _dial;
    private bool _isDisposed;
    private volatile bool _isSilent;

    public Address Address => address;

    /// <summary>Whether the latest attempt on it, by any call, got no answer.</summary>
    public bool IsSilent => _isSilent;

    /// <summary>Sends the request at most once. It does not throw, not even when it is canceled.</summary>
    public async Task<Reply> AttemptAsync(Call call, bool mayForward, TimeSpan maxSilence, Deadline deadline, CancellationToken cancellationToken)
    {
        var (connection, reply) = await ConnectAsync(deadline, cancellationToken).ConfigureAwait(false);
        if (connection is not null)
        {
            reply = await connection.ExchangeAsync(call, mayForward, maxSilence, deadline, cancellationToken).ConfigureAwait(false);
        }

        // A caller that leaves early has learnt nothing about the node.
        if (!cancellationToken.IsCancellationRequested)
        {
            _isSilent = reply.Fate is not (Fate.Answered or Fate.Oversized);
        }

        return reply;
    }

    public async ValueTask DisposeAsync()
    {
        Task<Dial>? dial;
        lock (_lock)
        {
            (_isDisposed, dial) = (true, _dial);
            _retired.ForEach(connection => connection.Dispose());
        }

        await _disposal.CancelAsync().ConfigureAwait(false);
        if (dial is not null)
        {
            (await dial.ConfigureAwait(false)).Connection?.Dispose();
        }
    }

    private async ValueTask<Dial> ConnectAsync(Deadline deadline, CancellationToken cancellationToken)
    {
        Task<Dial> dial;
        lock (_lock)
        {
            if (_isDisposed)
            {
                return new(null, new(Fate.Closed));
            }

            if (_dial is null || (_dial.IsCompleted && _dial.Result.Connection is not { IsOpen: true }))
            {
                if (_dial?.Result.Connection is { } replaced)
                {
                    replaced.Retire();
                    _retired.Add(replaced);
                    _retired.RemoveAll(connection => connection.IsClosed);
                }

                // The connect belongs to no caller, so no caller's cancellation ends it.
                _dial = Task.Run(DialAsync, CancellationToken.None);
            }

            dial = _dial;
        }

        try
        {
            return await dial.WaitAsync(deadline.Remaining, cancellationToken).ConfigureAwait(false);
        }
        catch (Exception error) when (error is TimeoutException or OperationCanceledException)
        {
            return new(null, new(Fate.Unsent, "there was no connection in time"));
        }
    }

    private async Task<Dial> DialAsync()
    {
        using var timeout = CancellationTokenSource.CreateLinkedTokenSource(_disposal.Token);
        Connection? connection = null;
        try
        {
            connection = new Connection(address, settings);
            timeout.CancelAfter(settings.ConnectTimeout);
            await connection.OpenAsync(timeout.Token).ConfigureAwait(false);
            return new(connection, default);
        }
        catch (Exception error)
        {
            connection?.Dispose();
            return new(null, Explain(error));
        }
    }

    private Reply Explain(Exception error) => error switch
    {
        OperationCanceledException => new(Fate.Unsent, $"there was no connection and first answer in {settings.ConnectTimeout.TotalSeconds} s"),
        { InnerException: AuthenticationException tls } =>
            new(Fate.TlsFailed, $"{tls.Message} (check TrustedRoots, the host's name, and that the node has TLS)"),
        HttpRequestException =>
            new(Fate.Unsent, $"{error.GetBaseException().Message} (does it need {(settings.UsesTls ? "http" : "https")}://?)"),
        _ => new(Fate.Unsent, error.Message),
    };

    /// <summary>A connection, or why there is none.</summary>
    private readonly record struct Dial(Connection? Connection, Reply Failure);
}
