using System.Net;
using System.Net.Sockets;
using Barelog.Client;

namespace Barelog.Tests;

/// <summary>The public API against a node that accepts connections and says nothing.</summary>
internal static class ClientTests
{
    public static async Task AWriteThatIsCanceledBeforeItLeavesIsNotStored()
    {
        using var node = new TcpListener(IPAddress.Loopback, 0);
        await using var client = ClientOf(node);
        using var stop = new CancellationTokenSource();
        Task[] writes = [client.GetPartition("p").AppendAsync(default, stop.Token), client.GetPartition("p").DeleteAsync(stop.Token)];
        using var accepted = await node.AcceptSocketAsync();

        await stop.CancelAsync();

        foreach (var write in writes)
        {
            var error = await Assert.ThrowsAsync<WriteCanceledException>(() => write);
            Assert.True(write.IsCanceled && !error.IsOutcomeUnknown && error.CancellationToken == stop.Token);
        }
    }

    public static async Task DisposalEndsCallsAndProducersAndRefusesNewOnes()
    {
        using var node = new TcpListener(IPAddress.Loopback, 0);
        var client = ClientOf(node);
        var partition = client.GetPartition("p");
        await using var producer = partition.CreateProducer();
        Task[] writes = [partition.DeleteAsync(), (await producer.SendAsync(default)).GetOffsetAsync().AsTask()];

        await client.DisposeAsync();
        await client.DisposeAsync();

        foreach (var write in writes)
        {
            Assert.True(await Assert.ThrowsAsync<BarelogException>(() => write) is { Kind: BarelogErrorKind.Closed, IsOutcomeUnknown: false });
        }

        await Assert.ThrowsAsync<ObjectDisposedException>(() => partition.GetInfoAsync());
    }

    public static async Task ASendThatWaitsForRoomCanBeCanceled()
    {
        using var node = new TcpListener(IPAddress.Loopback, 0);
        var client = ClientOf(node);
        using var stop = new CancellationTokenSource();
        var producer = client.GetPartition("p").CreateProducer(new() { BufferBytes = 1 });
        await producer.SendAsync(default);
        var waiting = producer.SendAsync(default, stop.Token).AsTask();

        await stop.CancelAsync();

        Assert.True(!(await Assert.ThrowsAsync<WriteCanceledException>(() => waiting)).IsOutcomeUnknown);
        await client.DisposeAsync();
        await producer.DisposeAsync();
        await Assert.ThrowsAsync<ObjectDisposedException>(() => producer.SendAsync(default).AsTask());
    }

    public static async Task BadArgumentsAreRefusedBeforeAnythingIsSent()
    {
        using var node = new TcpListener(IPAddress.Loopback, 0);
        await using var client = ClientOf(node);
        var partition = client.GetPartition("p");
        Func<Task>[] calls =
        [
            () => partition.GetRecordAsync(-1),
            () => partition.TrimAsync(-1),
            () => partition.AppendBatchAsync([default], expectedOffset: -1),
            () => partition.CompareAndSetPositionAsync("c", -1, 0),
            () => partition.FetchAsync(new() { From = 0, Since = DateTimeOffset.UnixEpoch }),
            () => partition.CreateConsumerAsync(new() { Name = "" }),
            () => partition.WithDeadline(TimeSpan.Zero).GetInfoAsync(),
            () => partition.WithId("").GetInfoAsync(),
        ];

        foreach (var call in calls)
        {
            await Assert.ThrowsAsync<ArgumentException>(call);
        }

        Assert.True(!node.Pending());
    }

    private static BarelogClient ClientOf(TcpListener node)
    {
        node.Start();
        return new($"http://{node.LocalEndpoint}", new() { Deadline = TimeSpan.MaxValue, ConnectTimeout = Timeout.InfiniteTimeSpan });
    }
}
