using Barelog.Client;

namespace Barelog.Tests;

/// <summary>The public API against faults that the conformance suite cannot stage.</summary>
internal static class FaultTests
{
    private static readonly TimeSpan s_patience = TimeSpan.FromSeconds(10);

    public static async Task DisposalEndsACallOnAConnectionThatWasReplaced()
    {
        using var node = new FakeNode();
        var client = node.CreateClient();
        var write = client.GetPartition("p").DeleteAsync();
        using var first = await node.AcceptAsync();
        var kept = await first.ReceiveAsync();
        var ping = client.Cluster.PingAsync();
        await first.ReceiveAsync();
        await first.GoAwayAsync(kept);
        using var second = await node.AcceptAsync();
        await second.AnswerAsync(await second.ReceiveAsync(), "{}");
        await ping;

        await client.DisposeAsync();

        Assert.True((await Assert.ThrowsAsync<BarelogException>(() => write.WaitAsync(s_patience))).IsOutcomeUnknown);
    }

    public static async Task AnOversizedAnswerIsNotAskedForAgain()
    {
        using var node = new FakeNode();
        await using var client = node.CreateClient();
        var fetch = client.GetPartition("p").FetchAsync();
        using var connection = await node.AcceptAsync();

        await connection.AnnounceAsync(await connection.ReceiveAsync(), length: "5000000000");

        var error = await Assert.ThrowsAsync<BarelogException>(() => fetch.WaitAsync(s_patience));
        Assert.True(error is { Kind: BarelogErrorKind.Protocol, IsOutcomeUnknown: false });
    }

    public static async Task ABatchThatWasRefusedBehindAnotherIsNotInDoubt()
    {
        using var node = new FakeNode();
        await using var client = node.CreateClient();
        var producer = client.GetPartition("p").CreateProducer();
        await producer.SendAsync(default);
        using var connection = await node.AcceptAsync();
        await connection.AnswerAsync(await connection.ReceiveAsync(), """{"session": "s", "window": 64}""");
        await connection.AnswerAsync(await connection.ReceiveAsync(), """{"offset": 0}""");
        await producer.SendAsync(default);
        var second = await connection.ReceiveAsync();
        var receipt = await producer.SendAsync(default);

        // The pause lets the client take this answer before the next one makes it cancel the attempt.
        await connection.RefuseAsync(await connection.ReceiveAsync(), "not_primary");
        await Task.Delay(TimeSpan.FromSeconds(1));
        await connection.RefuseAsync(second, "not_primary");
        await connection.AnswerAsync(await connection.ReceiveAsync(), """{"offset": 1}""");
        await connection.RefuseAsync(await connection.ReceiveAsync(), "full");
        await connection.RefuseAsync(await connection.ReceiveAsync(), "full");

        var error = await Assert.ThrowsAsync<BarelogException>(() => receipt.GetOffsetAsync().AsTask());
        Assert.True(error is { Kind: BarelogErrorKind.Full, IsOutcomeUnknown: false });
    }
}
