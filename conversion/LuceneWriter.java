import io.anserini.search.similarity.ImpactSimilarity;
import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.IntBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Paths;
import java.util.List;
import org.apache.lucene.analysis.TokenStream;
import org.apache.lucene.analysis.tokenattributes.CharTermAttribute;
import org.apache.lucene.analysis.tokenattributes.TermFrequencyAttribute;
import org.apache.lucene.document.BinaryDocValuesField;
import org.apache.lucene.document.Field;
import org.apache.lucene.document.FieldType;
import org.apache.lucene.document.StringField;
import org.apache.lucene.index.IndexOptions;
import org.apache.lucene.index.IndexWriter;
import org.apache.lucene.index.IndexWriterConfig;
import org.apache.lucene.index.LogDocMergePolicy;
import org.apache.lucene.store.FSDirectory;
import org.apache.lucene.util.BytesRef;

/**
 * Writes the impact index that Anserini would, in one segment, from what to_lucene.py sends to standard input.
 *
 * <p>Anserini spells a weight out as that many tokens. Handing it to Lucene as a term frequency is far quicker.
 *
 * <p>The input is a count of terms and those terms, then a count of documents and for each its id and its vector.
 * Strings and vectors are a byte length and bytes; a vector's are pairs of term number and weight. All integers
 * are big-endian int32.
 */
public final class LuceneWriter {
  public static void main(String[] args) throws IOException {
    DataInputStream in = new DataInputStream(new BufferedInputStream(System.in, 1 << 20));
    String[] terms = new String[in.readInt()];
    for (int term = 0; term < terms.length; term++) {
      terms[term] = readString(in);
    }

    FieldType weights = new FieldType();
    weights.setIndexOptions(IndexOptions.DOCS_AND_FREQS);
    IndexWriterConfig config = new IndexWriterConfig();
    config.setSimilarity(new ImpactSimilarity()).setOpenMode(IndexWriterConfig.OpenMode.CREATE);
    config.setRAMBufferSizeMB(64).setUseCompoundFile(false);
    config.setMergePolicy(new LogDocMergePolicy()); // which keeps documents in order

    try (FSDirectory directory = FSDirectory.open(Paths.get(args[0]));
        IndexWriter writer = new IndexWriter(directory, config)) {
      for (int left = in.readInt(); left > 0; left--) {
        String id = readString(in);
        writer.addDocument(List.of(
            new StringField("id", id, Field.Store.YES),
            new BinaryDocValuesField("id", new BytesRef(id)),
            new Field("contents", new Vector(terms, ByteBuffer.wrap(readBytes(in)).asIntBuffer()), weights)));
      }
      writer.forceMerge(1);
    }
  }

  private static byte[] readBytes(DataInputStream in) throws IOException {
    return in.readNBytes(in.readInt());
  }

  private static String readString(DataInputStream in) throws IOException {
    return new String(readBytes(in), StandardCharsets.UTF_8);
  }

  private static final class Vector extends TokenStream {
    private final CharTermAttribute text = addAttribute(CharTermAttribute.class);
    private final TermFrequencyAttribute weight = addAttribute(TermFrequencyAttribute.class);
    private final String[] terms;
    private final IntBuffer pairs;

    Vector(String[] terms, IntBuffer pairs) {
      this.terms = terms;
      this.pairs = pairs;
    }

    @Override
    public boolean incrementToken() {
      if (!pairs.hasRemaining()) {
        return false;
      }
      clearAttributes();
      text.append(terms[pairs.get()]);
      weight.setTermFrequency(pairs.get());
      return true;
    }
  }
}
