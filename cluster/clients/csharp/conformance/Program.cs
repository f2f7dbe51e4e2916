// The adapter for the conformance suite. cluster/clients/README.md lists its calls.

using System.Collections.Concurrent;
using System.Text.Json;
using Barelog.Adapter;

var operations = new Operations();
var running = new ConcurrentDictionary<long, CancellationTokenSource>();
using var input = new StreamReader(Console.OpenStandardInput(), bufferSize: 1 << 16);
using var output = Console.OpenStandardOutput();

while (input.ReadLine() is { } line)
{
    using var document = JsonDocument.Parse(line);
    _ = AnswerAsync(new Arguments(document.RootElement.Clone()));
}

async Task AnswerAsync(Arguments call)
{
    var id = call.Number("id");
    var cancellation = running[id] = new CancellationTokenSource();
    byte[] answer;
    try
    {
        answer = Outcomes.Success(id, await (call.Operation == "cancel" ? CancelAsync(call) : operations.PerformAsync(call, cancellation.Token)));
    }
    catch (Exception error)
    {
        answer = Outcomes.Failure(id, error);
    }

    running.TryRemove(id, out _);
    lock (output)
    {
        output.Write(answer);
    }
}

async Task<object?> CancelAsync(Arguments call)
{
    if (running.TryGetValue(call.Number("call"), out var other))
    {
        await other.CancelAsync();
    }

    return null;
}
