using System.Buffers.Binary;
using System.Net;
using System.Net.Sockets;
using System.Text;
using Barelog.Client;

namespace Barelog.Tests;

/// <summary>A listener that says nothing until a test speaks for it.</summary>
internal sealed class FakeNode : IDisposable
{
    private readonly TcpListener _listener = new(IPAddress.Loopback, 0);

    public FakeNode() => _listener.Start();

    /// <summary>Its calls have no time limits, so a slow machine changes no outcome.</summary>
    public BarelogClient CreateClient() => new(
        $"http://{_listener.LocalEndpoint}",
        new() { Deadline = TimeSpan.MaxValue, AttemptTimeout = TimeSpan.MaxValue, ConnectTimeout = TimeSpan.MaxValue });

    /// <summary>Takes a connection, and answers its probe.</summary>
    public async Task<FakeConnection> AcceptAsync()
    {
        var connection = new FakeConnection(await _listener.AcceptSocketAsync());
        await connection.GreetAsync();
        await connection.AnswerAsync(await connection.ReceiveAsync(), "{}");
        return connection;
    }

    public void Dispose() => _listener.Dispose();
}

/// <summary>Just enough of a server's side of HTTP/2. It knows a request only by the number of its stream.</summary>
internal sealed class FakeConnection(Socket socket) : IDisposable
{
    private const byte Data = 0, Headers = 1, Settings = 4, GoAway = 7;
    private const byte EndStream = 1, EndHeaders = 4;

    // These are entries of HPACK's static table.
    private const byte Status200 = 0x88, Status500 = 0x8E;

    private readonly NetworkStream _stream = new(socket, ownsSocket: true);

    public async Task GreetAsync()
    {
        await _stream.ReadExactlyAsync(new byte["PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".Length]);
        await SendAsync(Settings, flags: 0, request: 0, []);
    }

    /// <summary>Waits for the end of the next request.</summary>
    public async Task<int> ReceiveAsync()
    {
        var head = new byte[9];
        do
        {
            await _stream.ReadExactlyAsync(head);
            await _stream.ReadExactlyAsync(new byte[BinaryPrimitives.ReadInt32BigEndian(head) >> 8]);
        }
        while (head[3] is not (Data or Headers) || (head[4] & EndStream) == 0);

        return BinaryPrimitives.ReadInt32BigEndian(head.AsSpan(5));
    }

    public Task AnswerAsync(int request, string json) => AnswerAsync(request, Status200, json);

    public Task RefuseAsync(int request, string code) => AnswerAsync(request, Status500, $$"""{"outcome": "not_stored", "code": "{{code}}"}""");

    /// <summary>Begins a success with this <c>Content-Length</c>, which is entry 28 of the static table.</summary>
    public Task AnnounceAsync(int request, string length) =>
        SendAsync(Headers, EndHeaders, request, [Status200, 0x0F, 28 - 0x0F, (byte)length.Length, .. Encoding.ASCII.GetBytes(length)]);

    public Task GoAwayAsync(int lastRequest) => SendAsync(GoAway, flags: 0, request: 0, [0, 0, 0, (byte)lastRequest, 0, 0, 0, 0]);

    public void Dispose() => _stream.Dispose();

    private async Task AnswerAsync(int request, byte status, string json)
    {
        await SendAsync(Headers, EndHeaders, request, [status]);
        await SendAsync(Data, EndStream, request, Encoding.UTF8.GetBytes(json));
    }

    private async Task SendAsync(byte type, byte flags, int request, byte[] payload) =>
        await _stream.WriteAsync((byte[])[0, 0, (byte)payload.Length, type, flags, 0, 0, 0, (byte)request, .. payload]);
}
