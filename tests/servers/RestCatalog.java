import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Serves Iceberg's own REST catalog: HOST PORT FOLDER. */
public class RestCatalog {
    public static void main(String[] given) throws Exception {
        Configuration hadoop = new Configuration();
        hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
        JdbcCatalog catalog = new JdbcCatalog();
        catalog.setConf(hadoop);
        catalog.initialize("rest", Map.of(
            "uri", "jdbc:sqlite:" + given[2] + "/catalog.db",
            "warehouse", "file:" + given[2] + "/warehouse",
            "jdbc.schema-version", "V1",
            "clients", "1"));
        ServletContextHandler handler = new ServletContextHandler();
        handler.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
        Server server = new Server(new InetSocketAddress(given[0], Integer.parseInt(given[1])));
        server.setHandler(handler);
        server.start();
        server.join();
    }
}
