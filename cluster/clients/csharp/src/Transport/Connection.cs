using System.Net.Sockets;

namespace Barelog.Client.Transport;

/// <summary>One HTTP/2 connection, which all callers share. It has a handler of its own, which gets no second socket.</summary>
internal sealed class Connection : IDisposable
{
    private const int MaxStreams = 1024;
    private const int StreamWindow = 16 << 20;
    private const int MaxAnswer = 512 << 20;

    /// <summary>A node has a second more to answer for each so many bytes that are on their way to it.</summary>
    private const double BytesPerSecond = 4 << 20;

    private readonly Socket _socket = new(SocketType.Stream, ProtocolType.Tcp) { NoDelay = true };
    private readonly SemaphoreSlim _streams = new(MaxStreams);
    private readonly HttpMessageInvoker _invoker;
    private readonly Settings _settings;
    private readonly Address _address;
    private readonly string _origin;
    private int _socketsAskedFor;
    private long _openBytes;

    public Connection(Address address, Settings settings)
    {
        (_address, _settings) = (address, settings);
        _origin = $"{(settings.UsesTls ? "https" : "http")}://{address}";
        _invoker = new(new SocketsHttpHandler
        {
            AllowAutoRedirect = false,
            UseCookies = false,
            UseProxy = false,
            ConnectCallback = (_, _) => new(HandOverSocket()),
            RequestHeaderEncodingSelector = OneShotRequest.SelectEncoding,
            SslOptions = settings.CreateSslOptions(),
            InitialHttp2StreamWindowSize = StreamWindow,
            KeepAlivePingPolicy = HttpKeepAlivePingPolicy.WithActiveRequests,
            KeepAlivePingDelay = TimeSpan.FromSeconds(1),
            KeepAlivePingTimeout = settings.PingTimeout,
        });
    }

    /// <summary>Once the handler has given its connection up, it closes the socket or asks for another.</summary>
    public bool IsOpen => _socket.Connected && Volatile.Read(ref _socketsAskedFor) == 1;

    /// <summary>Whether no request can be open on it any more.</summary>
    public bool IsClosed => !_socket.Connected;

    /// <summary>The kernel accepts connections for a paused process, so this waits until the node itself has answered.</summary>
    public async Task OpenAsync(CancellationToken cancellationToken)
    {
        await _socket.ConnectAsync(_address.Host, _address.Port, cancellationToken).ConfigureAwait(false);
        using var probe = new OneShotRequest(_origin, Call.Read("/health"), authorization: null, mayForward: false);
        using var response = await _invoker.SendAsync(probe, cancellationToken).ConfigureAwait(false);
        await response.Content.CopyToAsync(Stream.Null, cancellationToken).ConfigureAwait(false);
        if (!probe.MayHaveLeft)
        {
            throw new PlatformNotSupportedException("this runtime does not say when it sends a request, so outcomes could be wrong; use .NET 8");
        }
    }

    /// <summary>Sends the request at most once. It does not throw, not even when it is canceled.</summary>
    public async Task<Reply> ExchangeAsync(Call call, bool mayForward, TimeSpan maxSilence, Deadline deadline, CancellationToken cancellationToken)
    {
        try
        {
            if (!await _streams.WaitAsync(deadline.Remaining, cancellationToken).ConfigureAwait(false))
            {
                return new(Fate.Unsent, "too many calls are in flight");
            }
        }
        catch (OperationCanceledException)
        {
            return new(Fate.Unsent, "it was canceled");
        }

        var bytes = call.Body?.Bytes.Length ?? 0;
        var allowance = TimeSpan.FromSeconds(Interlocked.Add(ref _openBytes, bytes) / BytesPerSecond);
        try
        {
            using var request = new OneShotRequest(_origin, call, _settings.Authorization, mayForward);
            using var timeout = CancellationTokenSource.CreateLinkedTokenSource(cancellationToken);
            try
            {
                timeout.CancelAfter(Clock.Min(maxSilence + allowance, deadline.Remaining));
                using var response = await _invoker.SendAsync(request, timeout.Token).ConfigureAwait(false);
                return await ReceiveAsync(response.Content, timeout, maxSilence, deadline).ConfigureAwait(false) is { } body
                    ? new(Fate.Answered, Status: response.StatusCode, Body: body)
                    : new(Fate.Oversized, $"The answer is over {MaxAnswer >> 20} MiB. Check the roster's addresses.");
            }
            catch (Exception error)
            {
                var cause = error.GetBaseException();
                var fate = !request.MayHaveLeft || cause is RetryStoppedException ? Fate.Unsent
                    : timeout.IsCancellationRequested ? Fate.TimedOut
                    : Fate.Lost;
                return new(fate, timeout.IsCancellationRequested ? "it timed out" : cause.Message);
            }
        }
        finally
        {
            Interlocked.Add(ref _openBytes, -bytes);
            _streams.Release();
        }
    }

    /// <summary>Takes no more requests. Those that are open may still get their answers, as after a GOAWAY.</summary>
    public void Retire() => _invoker.Dispose();

    public void Dispose()
    {
        Retire();
        _socket.Dispose();
    }

    /// <summary>A body may take long, so long as it keeps coming. One that is too large gives <see langword="null"/>.</summary>
    private static async ValueTask<ReadOnlyMemory<byte>?> ReceiveAsync(
        HttpContent content, CancellationTokenSource timeout, TimeSpan maxSilence, Deadline deadline)
    {
        if (content.Headers.ContentLength > MaxAnswer)
        {
            return null;
        }

        var stream = await content.ReadAsStreamAsync(timeout.Token).ConfigureAwait(false);

        // The spare byte lets the read that finds the end go without growing the array.
        var body = new byte[Math.Min(content.Headers.ContentLength ?? 1024, StreamWindow) + 1];
        var length = 0;
        while (true)
        {
            timeout.CancelAfter(Clock.Min(maxSilence, deadline.Remaining));
            var count = await stream.ReadAsync(body.AsMemory(length), timeout.Token).ConfigureAwait(false);
            if (count == 0)
            {
                return body.AsMemory(0, length);
            }

            length += count;
            if (length > MaxAnswer)
            {
                return null;
            }

            if (length == body.Length)
            {
                Array.Resize(ref body, Math.Min(2 * length, MaxAnswer + 1));
            }
        }
    }

    private NetworkStream HandOverSocket() => Interlocked.Increment(ref _socketsAskedFor) == 1
        ? new NetworkStream(_socket, ownsSocket: true)
        : throw new RetryStoppedException("the node has closed the connection");
}
